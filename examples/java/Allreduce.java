// The ranks find the greatest common divisors of their numbers. docs/frameworks.md has the commands.

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.IntBuffer;
import java.util.Arrays;

public final class Allreduce {
  private static int gcd(int a, int b) {
    return b == 0 ? a : gcd(b, a % b);
  }

  public static void main(String[] arguments) {
    try (Communicator comm = new Communicator();
        IntReduction gcd = new IntReduction("gcd", Allreduce::gcd)) {
      int rank = comm.rank();
      int[] values = {6 * (rank + 2), 7 * (rank + 5), 10 + rank};
      IntBuffer buffer =
          ByteBuffer.allocateDirect(values.length * Integer.BYTES)
              .order(ByteOrder.nativeOrder())
              .asIntBuffer();
      comm.allreduce(buffer.put(values).flip(), gcd);
      buffer.get(values);

      int[] local = {12, 35};
      gcd.call(local, new int[] {18, 49});

      // printf would write it in pieces, between which other ranks write theirs.
      System.out.println(
          String.format(
              "rank %d: allreduce %s, type %d, direct call %s",
              rank, Arrays.toString(values), gcd.type(), Arrays.toString(local)));
    }
  }
}

// An exception in a Java reduction must fail the call, and not pass for a result.

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.IntBuffer;

public final class FailingReduction {
  public static void main(String[] arguments) {
    IntBuffer zeros = ByteBuffer.allocateDirect(64).order(ByteOrder.nativeOrder()).asIntBuffer();
    try (Communicator comm = new Communicator();
        IntReduction quotient = new IntReduction("quotient", (a, b) -> a / b)) {
      comm.allreduce(zeros, quotient);
    } catch (IllegalStateException failure) {
      System.out.println(failure.getMessage());
    }
  }
}

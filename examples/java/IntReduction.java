// A reduction of int32 elements, written in Java.

import com.sun.jna.Pointer;
import java.util.function.IntBinaryOperator;

final class IntReduction implements AutoCloseable {
  private final Plait.DataType int32 = Plait.DataType.named("int32");
  // plait's pointer to it is valid only while Java can reach it too.
  private final Plait.ReduceFunction function;
  final Pointer handle;

  IntReduction(String name, IntBinaryOperator operator) {
    function =
        (x, y, n, user) -> {
          try {
            int[] left = x.getIntArray(0, n.intValue());
            int[] right = y.getIntArray(0, left.length);
            for (int i = 0; i < left.length; i++) left[i] = operator.applyAsInt(left[i], right[i]);
            x.write(0, left, 0, left.length);
            return 0;
          } catch (Throwable failure) { // JNA would turn it into 0, which means success
            failure.printStackTrace();
            return 1;
          }
        };
    handle = Plait.C.plait_reduction_create(name);
    if (handle == null) throw new IllegalArgumentException(Plait.C.plait_last_error());
    Plait.check(Plait.C.plait_reduction_set(handle, int32, function, null));
  }

  int type() {
    return Plait.C.plait_reduction_get_type(handle);
  }

  /** One local step: x[i] = x[i] op y[i]. */
  void call(int[] x, int[] y) {
    if (x.length != y.length) throw new IllegalArgumentException("the lengths differ");
    Plait.check(Plait.C.plait_reduction_call(handle, int32, x, y, new Plait.Size(x.length)));
  }

  @Override
  public void close() {
    Plait.C.plait_reduction_destroy(handle);
  }
}

// A communicator of all the ranks that the launcher has started.

import com.sun.jna.Pointer;
import com.sun.jna.ptr.PointerByReference;
import java.nio.IntBuffer;

final class Communicator implements AutoCloseable {
  private final Pointer handle;

  Communicator() {
    PointerByReference made = new PointerByReference();
    Plait.check(Plait.C.plait_comm_create(null, made));
    handle = made.getValue();
  }

  int rank() {
    return Plait.C.plait_comm_rank(handle);
  }

  /** In place, on a direct buffer in the machine's byte order. */
  void allreduce(IntBuffer values, IntReduction reduction) {
    Plait.Tensor tensor = new Plait.Tensor(values);
    Plait.check(Plait.C.plait_allreduce(handle, tensor, tensor, reduction.handle, null));
  }

  @Override
  public void close() {
    Plait.check(Plait.C.plait_comm_destroy(handle));
  }
}

// The part of plait.h that the example needs, declared for JNA.

import com.sun.jna.Callback;
import com.sun.jna.IntegerType;
import com.sun.jna.Library;
import com.sun.jna.Memory;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import com.sun.jna.Structure;
import com.sun.jna.Structure.FieldOrder;
import com.sun.jna.ptr.PointerByReference;
import java.nio.IntBuffer;

public interface Plait extends Library {
  Plait C = Native.load("plait", Plait.class);

  class Size extends IntegerType {
    private static final long serialVersionUID = 1;

    public Size() {
      this(0);
    }

    public Size(long value) {
      super(Native.SIZE_T_SIZE, value, true);
    }
  }

  @FieldOrder({"code", "bits", "lanes"})
  class DataType extends Structure implements Structure.ByValue {
    public byte code;
    public byte bits;
    public short lanes;

    static DataType named(String name) {
      DataType dtype = new DataType();
      check(C.plait_dtype_from_name(name, dtype.getPointer()));
      dtype.read();
      return dtype;
    }
  }

  @FieldOrder({"data", "deviceType", "deviceId", "ndim", "dtype", "shape", "strides", "byteOffset"})
  class Tensor extends Structure {
    public IntBuffer data;
    public int deviceType = 1; // kDLCPU
    public int deviceId;
    public int ndim = 1;
    public DataType dtype = DataType.named("int32");
    public Pointer shape = new Memory(Long.BYTES);
    public Pointer strides;
    public long byteOffset;

    /** The remaining elements of a direct buffer, which the collector does not move. */
    Tensor(IntBuffer buffer) {
      data = buffer.slice();
      shape.setLong(0, buffer.remaining());
    }
  }

  interface ReduceFunction extends Callback {
    int invoke(Pointer x, Pointer y, Size n, Pointer user);
  }

  static void check(int status) {
    if (status != 0) throw new IllegalStateException(C.plait_last_error());
  }

  String plait_last_error();

  int plait_dtype_from_name(String name, Pointer dtype);

  int plait_comm_create(Pointer config, PointerByReference comm);

  int plait_comm_destroy(Pointer comm);

  int plait_comm_rank(Pointer comm);

  int plait_allreduce(Pointer comm, Tensor in, Tensor out, Pointer reduction, Pointer request);

  Pointer plait_reduction_create(String name);

  int plait_reduction_set(Pointer reduction, DataType dtype, ReduceFunction function, Pointer user);

  int plait_reduction_get_type(Pointer reduction);

  int plait_reduction_call(Pointer reduction, DataType dtype, int[] x, int[] y, Size n);

  void plait_reduction_destroy(Pointer reduction);
}

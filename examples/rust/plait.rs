//! A safe layer over the bindings that bindgen generates from plait.h.

use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};

#[allow(dead_code, non_camel_case_types, non_snake_case, non_upper_case_globals)]
mod sys {
    include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
}

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn check(status: sys::plait_status) -> Result<()> {
    if status == sys::PLAIT_OK as sys::plait_status {
        return Ok(());
    }
    // SAFETY: the text is valid until this thread's next failure, and is copied before that.
    Err(unsafe { CStr::from_ptr(sys::plait_last_error()) }.to_string_lossy().into())
}

/// A number that DLPack can describe.
///
/// # Safety
/// `CODE` must be its DLPack type code, and every pattern of bits must be a valid value.
pub unsafe trait Element: Copy {
    const CODE: sys::DLDataTypeCode;
}

unsafe impl Element for f32 {
    const CODE: sys::DLDataTypeCode = sys::kDLFloat;
}

unsafe impl Element for i64 {
    const CODE: sys::DLDataTypeCode = sys::kDLInt;
}

/// Borrows a slice as a tensor, for as long as the call lasts.
fn with_tensor<T: Element, R>(slice: &mut [T], call: impl FnOnce(&sys::DLTensor) -> R) -> R {
    let mut shape = slice.len() as i64;
    let bits = 8 * std::mem::size_of::<T>() as u8;
    call(&sys::DLTensor {
        data: slice.as_mut_ptr().cast(),
        device: sys::DLDevice { device_type: sys::kDLCPU, device_id: 0 },
        ndim: 1,
        dtype: sys::DLDataType { code: T::CODE as u8, bits, lanes: 1 },
        shape: &mut shape,
        strides: &mut 1,
        byte_offset: 0,
    })
}

/// A communicator of all the job's ranks. It owns its handle, which is valid until it is dropped.
pub struct Communicator(*mut sys::plait_comm);

impl Communicator {
    /// Collective. Every setting comes from the launcher's environment.
    pub fn new() -> Result<Self> {
        let mut handle = null_mut();
        check(unsafe { sys::plait_comm_create(null(), &mut handle) })?;
        Ok(Self(handle))
    }

    pub fn rank(&self) -> i32 {
        unsafe { sys::plait_comm_rank(self.0) }
    }

    /// In place, with a built-in reduction such as "sum".
    pub fn allreduce<T: Element>(&mut self, values: &mut [T], reduction: &str) -> Result<()> {
        let name = CString::new(reduction)?;
        // SAFETY: the call blocks, so plait is done with the slice before the borrow ends.
        check(with_tensor(values, |tensor| unsafe {
            let reduction = sys::plait_reduction_find(name.as_ptr());
            sys::plait_allreduce(self.0, tensor, tensor, reduction, null_mut())
        }))
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        if let Err(error) = check(unsafe { sys::plait_comm_destroy(self.0) }) {
            eprintln!("{error}");
        }
    }
}

//! Asks the processor to start loading memory that is about to be read.
#![allow(unsafe_code)]

/// Any address will do: a prefetch is only a hint, and never faults.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the instruction reads nothing that the program can see, and every x86-64 has SSE.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the instruction reads nothing that the program can see.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Starts loading up to the first kilobyte of some bytes that will be read whole. The processor does the rest.
#[inline]
pub fn prefetch_bytes(bytes: &[u8]) {
    for offset in (0..bytes.len().min(1024) + 63).step_by(64) {
        prefetch(bytes.as_ptr().wrapping_add(offset));
    }
}

/// Starts loading up to the first four cache lines of a value.
#[inline]
pub fn prefetch_start<T: ?Sized>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    let last = size_of_val(value).saturating_sub(1);
    [0, 64, 128, 192]
        .into_iter()
        .for_each(|offset| prefetch(start.wrapping_add(last.min(offset))));
}

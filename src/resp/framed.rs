//! Appends a string with its header and trailer, checking the buffer's room once rather than thrice.
#![allow(unsafe_code)]

/// The header is the first `header_len` bytes of `header`.
#[inline(always)]
pub fn append_framed<const N: usize>(
    out: &mut Vec<u8>,
    header: [u8; 8],
    header_len: usize,
    body: &[u8],
    trailer: [u8; N],
) {
    let header_len = header_len.min(header.len());
    out.reserve(header.len() + body.len() + N);
    let start = out.len();
    // SAFETY: there is room for all of `header`, `body` and `trailer`, and each byte up to the
    // new length is written. `body` cannot lie in `out`, which is borrowed exclusively.
    unsafe {
        let at = out.as_mut_ptr().add(start);
        at.cast::<[u8; 8]>().write(header);
        at.add(header_len + body.len())
            .cast::<[u8; N]>()
            .write(trailer);
        at.add(header_len)
            .copy_from_nonoverlapping(body.as_ptr(), body.len());
        out.set_len(start + header_len + body.len() + N);
    }
}

//! Appends a string with its header and CRLF, checking the buffer's room once rather than thrice.
#![allow(unsafe_code)]

/// The header is the first `header_len` bytes of `header`.
#[inline(always)]
pub fn append_framed(out: &mut Vec<u8>, header: [u8; 8], header_len: usize, body: &[u8]) {
    let header_len = header_len.min(header.len());
    out.reserve(header.len() + body.len() + 2);
    let start = out.len();
    // SAFETY: there is room for all of `header`, `body` and two bytes more, and each byte up to the
    // new length is written. `body` cannot lie in `out`, which is borrowed exclusively.
    unsafe {
        let at = out.as_mut_ptr().add(start);
        at.cast::<[u8; 8]>().write(header);
        at.add(header_len + body.len())
            .cast::<[u8; 2]>()
            .write(*b"\r\n");
        at.add(header_len)
            .copy_from_nonoverlapping(body.as_ptr(), body.len());
        out.set_len(start + header_len + body.len() + 2);
    }
}

//! Appends a string with its header and trailer, checking the buffer's capacity once rather than three times.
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
        let copy = |from: usize, len| {
            at.add(header_len + from)
                .copy_from_nonoverlapping(body.as_ptr().add(from), len)
        };
        // Two copies of a fixed size, which may overlap each other, are cheaper than a call.
        match body.len() {
            len @ 8..16 => [0, len - 8].into_iter().for_each(|from| copy(from, 8)),
            len @ 16..=32 => [0, len - 16].into_iter().for_each(|from| copy(from, 16)),
            len => copy(0, len),
        }
        out.set_len(start + header_len + body.len() + N);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_appends_what_three_plain_appends_would() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            // Often the capacity is only just enough, or only just too little.
            let mut out = Vec::with_capacity(rng.usize(..60));
            let mut model = Vec::<u8>::new();
            for _ in 0..3 {
                let header = rng.u64(..).to_le_bytes();
                let header_len = rng.usize(..10);
                let body: Vec<_> = (0..rng.usize(..40)).map(|_| rng.u8(..)).collect();
                model.extend(header.iter().take(header_len).chain(&body));
                if rng.bool() {
                    append_framed(&mut out, header, header_len, &body, []);
                } else {
                    append_framed(&mut out, header, header_len, &body, *b"\r\n");
                    model.extend(b"\r\n");
                }
                assert_eq!(out, model);
            }
        }
    }
}

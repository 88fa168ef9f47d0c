//! A copy of requests' arguments, for those that must outlive the buffer that they arrived in.

use bytes::BytesMut;

use super::Span;

#[derive(Default)]
pub struct StoredRequests {
    pub bytes: BytesMut,
    pub spans: Vec<Span>,
}

impl StoredRequests {
    #[inline]
    pub fn push(&mut self, argument: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(argument);
        self.spans.push(Span::new(start..self.bytes.len()));
    }

    /// The memory that the arguments take.
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.spans[..])
    }
}

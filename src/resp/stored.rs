//! A copy of requests' arguments, for those that must outlive the buffer that they arrived in.

use bytes::BytesMut;

use super::{Encoder, Protocol, Span};

/// A request as a client would send it.
pub fn encode_request<'a>(words: impl ExactSizeIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut request = Encoder::new(&mut bytes, Protocol::Resp2);
    request.array(words.len());
    words.for_each(|word| request.bulk(word));
    bytes
}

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

    #[inline]
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
    }

    /// The memory that the arguments take.
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.spans[..])
    }
}

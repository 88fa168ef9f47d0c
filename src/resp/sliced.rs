//! The body of a large reply, which is encoded a slice at a time as the client reads it.
//!
//! The encoding is written as an `async` block, only so that it can stop between two items and go on later. It
//! owns what it reads, so no shard is held meanwhile.

use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Waker};

use bytes::Bytes;
use futures_lite::future::yield_now;

use super::{Encoder, Protocol};

/// About 100 µs of encoding.
const SLICE_BYTES: usize = 64 * 1024;

#[derive(Default)]
struct Shared {
    ready: Mutex<Option<Bytes>>,
    bytes_left: AtomicUsize,
    is_waiting: AtomicBool,
}

/// What a [`SlicedReply`] gives next.
pub enum Slice {
    Bytes(Bytes),
    /// Other threads have yet to finish what the reply is made from.
    Later,
    /// There is more to work out, once the thread has served its other connections.
    Paused,
    End,
}

/// A reply's body, without its last byte. That is always a line feed, and stays in the buffer of replies, where it
/// marks the body's place.
pub struct SlicedReply {
    encoding: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
    shared: Arc<Shared>,
    bytes_given: usize,
    size_report: Option<Box<dyn FnOnce(usize) + Send>>,
}

/// Holds a [`SlicedReply`] until its connection takes it.
pub type SlicedBody = Mutex<Option<SlicedReply>>;

impl Drop for SlicedReply {
    fn drop(&mut self) {
        if let Some(report) = self.size_report.take() {
            let ready = self.shared.swap(None).map_or(0, |slice| slice.len());
            report(self.bytes_given + ready);
        }
    }
}

impl SlicedReply {
    /// `encode` must write at least one item, and end with [`SliceWriter::finish`]. Its first slice is made at once.
    pub fn new<F: Future<Output = ()> + Send + 'static>(
        protocol: Protocol,
        encode: impl FnOnce(SliceWriter) -> F,
    ) -> Self {
        let shared = Arc::<Shared>::default();
        let writer = SliceWriter {
            out: Vec::new(),
            protocol,
            shared: Arc::clone(&shared),
        };
        let encoding = Some(Box::pin(encode(writer)) as _);
        let mut reply = Self {
            encoding,
            shared,
            bytes_given: 0,
            size_report: None,
        };
        reply.advance();
        reply
    }

    /// An estimate of the bytes that are still to come.
    pub fn bytes_left(&self) -> usize {
        self.shared.bytes_left.load(Relaxed)
    }

    /// When the reply is dropped, `report` is told how many bytes have been encoded.
    pub fn report_size_to(&mut self, report: impl FnOnce(usize) + Send + 'static) {
        self.size_report = Some(Box::new(report));
    }

    pub fn next_slice(&mut self) -> Slice {
        let slice = self.shared.swap(None).or_else(|| {
            self.advance();
            self.shared.swap(None)
        });
        self.bytes_given += slice.as_ref().map_or(0, Bytes::len);
        match slice {
            Some(bytes) => Slice::Bytes(bytes),
            None if self.encoding.is_none() => Slice::End,
            None if self.shared.is_waiting.load(Relaxed) => Slice::Later,
            None => Slice::Paused,
        }
    }

    fn advance(&mut self) {
        let context = &mut Context::from_waker(Waker::noop());
        (self.encoding).take_if(|encoding| encoding.as_mut().poll(context).is_ready());
    }
}

impl Shared {
    fn swap(&self, slice: Option<Bytes>) -> Option<Bytes> {
        let mut ready = self.ready.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::replace(&mut ready, slice)
    }
}

pub struct SliceWriter {
    out: Vec<u8>,
    protocol: Protocol,
    shared: Arc<Shared>,
}

impl SliceWriter {
    pub fn encoder(&mut self) -> Encoder<'_> {
        Encoder::new(&mut self.out, self.protocol)
    }

    /// Writes the `count` items of an iterator, and finishes.
    pub async fn write_all<T>(
        mut self,
        items: impl Iterator<Item = T>,
        count: usize,
        write: impl Fn(&mut Encoder, T),
    ) {
        let mut written = 0;
        for (index, item) in items.enumerate() {
            if self.out.len() >= SLICE_BYTES {
                written += self.out.len();
                self.expect(self.out.len() + written / index * (count - index));
                self.flush().await;
                self.out.reserve(SLICE_BYTES + SLICE_BYTES / 8);
            }
            write(&mut self.encoder(), item);
        }
        self.finish();
    }

    /// Writes bytes that are encoded already, without copying them. More must be written afterwards.
    pub async fn write_encoded(&mut self, bytes: Bytes) {
        self.flush().await;
        self.hand_over(bytes).await;
    }

    /// Says how many bytes are still to come.
    pub fn expect(&self, bytes: usize) {
        self.shared.bytes_left.store(bytes, Relaxed);
    }

    /// Gives other threads about a millisecond. To pause for no longer than need be, yield instead.
    pub async fn wait(&self) {
        self.shared.is_waiting.store(true, Relaxed);
        yield_now().await;
        self.shared.is_waiting.store(false, Relaxed);
    }

    pub fn finish(mut self) {
        assert_eq!(self.out.pop(), Some(b'\n'), "a reply ends with a line feed");
        self.expect(self.out.len());
        self.shared.swap(Some(self.out.into()));
    }

    /// Finishes with bytes that are encoded already.
    pub async fn finish_with(mut self, mut bytes: Bytes) {
        let last = bytes.split_off(bytes.len().saturating_sub(1));
        if !bytes.is_empty() {
            self.write_encoded(bytes).await;
        }
        self.out.extend(last);
        self.finish();
    }

    /// Finishes with one string, which is not copied.
    pub async fn finish_with_bulk(mut self, string: Bytes) {
        let at = self.encoder().hollow_bulk(string.len());
        let ending = self.out.split_off(at);
        self.write_encoded(string).await;
        self.out = ending;
        self.finish();
    }

    async fn flush(&mut self) {
        let slice = std::mem::take(&mut self.out);
        self.hand_over(slice.into()).await;
    }

    async fn hand_over(&self, slice: Bytes) {
        self.shared.swap(Some(slice));
        yield_now().await;
    }
}

impl Encoder<'_> {
    /// Ends a reply whose body a [`SlicedReply`] will give, and returns the body's place in the output.
    pub fn hollow_body(&mut self) -> usize {
        self.raw(b"\n");
        self.written().len() - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_says_whether_it_waits_for_others_or_only_pauses() {
        let mut reply = SlicedReply::new(Protocol::Resp2, |mut out| async move {
            yield_now().await;
            out.wait().await;
            yield_now().await;
            out.encoder().int(1);
            out.finish();
        });
        assert!(matches!(reply.next_slice(), Slice::Later));
        assert!(matches!(reply.next_slice(), Slice::Paused));
        assert!(matches!(reply.next_slice(), Slice::Bytes(it) if it == ":1\r"));
        assert!(matches!(reply.next_slice(), Slice::End));
    }

    #[test]
    fn the_slices_and_a_line_feed_are_the_whole_reply() {
        for count in [1, 2, 5000, 50_000] {
            let write = |out: &mut Encoder, item: usize| out.bulk_int(item);
            let mut reply =
                SlicedReply::new(Protocol::Resp2, |out| out.write_all(0..count, count, write));
            let mut whole = Vec::new();
            (0..count).for_each(|item| write(&mut Encoder::new(&mut whole, Protocol::Resp2), item));
            assert!(reply.bytes_left().abs_diff(whole.len()) <= 1 + whole.len() / 4);
            let mut joined = Vec::new();
            while let Slice::Bytes(slice) = reply.next_slice() {
                assert!(slice.len() < SLICE_BYTES + 100);
                joined.extend(slice);
            }
            joined.push(b'\n');
            assert!(joined == whole);
        }
    }
}

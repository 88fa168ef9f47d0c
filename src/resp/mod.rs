//! The Redis wire protocol: requests in, replies out. Nothing here knows what a command means.

mod encoder;
mod error;
mod framed;
mod inline;
mod reply;
mod reply_reader;
mod request;
mod sliced;
mod stored;

pub use self::encoder::{Encoder, Outcome, Protocol, Replied};
pub use self::error::Error;
pub use self::framed::append_framed;
pub use self::inline::{quote_word, split_words};
pub use self::reply::{Reply, Tally, write_reply};
pub use self::reply_reader::{Malformed, ReplyLine, take_string};
pub use self::request::{Frame, FrameLimits, Parser, ProtocolError, Span, whole_array};
pub use self::sliced::{Slice, SliceWriter, SlicedBody, SlicedReply};
pub use self::stored::{StoredRequests, encode_request};

//! The Redis wire protocol: requests in, replies out. Nothing here knows what a command means.

mod error;
mod framed;
mod inline;
mod reply;
mod request;
mod stored;

pub use error::Error;
pub use framed::append_framed;
pub use inline::{quote_word, split_words};
pub use reply::{Encoder, Outcome, Protocol, Replied, Reply, write_reply};
pub use request::{Frame, FrameLimits, Parser, ProtocolError, Span, whole_array};
pub use stored::{StoredRequests, encode_request};

//! The Redis wire protocol: requests in, replies out. Nothing here knows what a command means.

mod error;
mod framed;
mod inline;
mod reply;
mod request;

pub use error::Error;
pub use reply::{Encoder, Outcome, Protocol, Replied, Reply};
pub use request::{Frame, FrameLimits, Parser, ProtocolError, Span};

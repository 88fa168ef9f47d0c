//! Where a step's reply is found, and what becomes of it.

use crate::catalog::Merge;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReplyHandling {
    Send,
    /// Sent even to a client that has turned replies off.
    Push,
    /// Sent, and the reply goes on in the next step, so that nothing may come between.
    Part,
    /// The start of a transaction. If that is aborted, the replies of its steps are discarded.
    Verdict,
    Discard,
    /// A piece of a split command whose reply is not sent, but added to a tally.
    Tally,
    /// The last such piece, after which the command's own reply is written.
    Finish(Merge),
    /// One shard's step of a command that maps and reduces. Its reply is empty.
    Map,
    /// The last such step, in whose place the command's reply is sent.
    Reduce,
    /// The step gives no reply.
    Nothing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct ReplySource {
    pub lane: u16,
    pub handling: ReplyHandling,
}

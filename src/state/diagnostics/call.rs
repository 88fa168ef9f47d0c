//! A command that has run.

use std::sync::atomic::Ordering::Relaxed;

use crate::catalog::{Args, CommandSpec, Merge, Registry, Traits};
use crate::resp::SlicedBody;
use crate::state::clients::{Client, EndedWait};
use crate::store::keyspace::{DbIndex, Router};

const REDACTED: &[u8] = b"(redacted)";

pub struct Call<'a> {
    pub client: &'a Client,
    pub command: &'static CommandSpec,
    pub args: Args<'a>,
    pub db: DbIndex,
    pub nanos: u64,
    /// For a split command, this is the total size of the pieces before they were merged.
    pub reply_bytes: usize,
    /// The rest of a reply that is encoded in slices.
    pub sliced_body: Option<&'a SlicedBody>,
}

impl<'a> Call<'a> {
    #[inline]
    pub fn untimed(
        client: &'a Client,
        command: &'static CommandSpec,
        args: Args<'a>,
        db: DbIndex,
    ) -> Self {
        Self {
            client,
            command,
            args,
            db,
            nanos: 0,
            reply_bytes: 0,
            sliced_body: None,
        }
    }

    /// A blocked command that has ended, with the time of all its runs.
    pub fn of_waiter(client: &'a Client, ended: &'a EndedWait, router: &'a Router) -> Self {
        let waiter = &ended.waiter;
        let args = Args::new(&waiter.request.bytes, &waiter.request.spans, router);
        Self {
            nanos: client.activity.blocked_nanos.swap(0, Relaxed),
            reply_bytes: ended.reply_bytes,
            ..Self::untimed(client, Registry::by_id(waiter.command), args, waiter.db)
        }
    }

    pub(super) fn has_begun_to_wait(&self) -> bool {
        self.reply_bytes == 0 && self.command.has(Traits::MAY_BLOCK)
    }

    /// The size of the request, encoded as an array of bulk strings.
    pub(super) fn request_size(&self) -> u64 {
        let words = self.args.from(0);
        let words = words.map(|word| header(word.len()) + word.len() as u64 + 2);
        header(self.args.len()) + words.sum::<u64>()
    }

    /// The size of the reply as it is sent.
    pub(super) fn reply_size(&self) -> u64 {
        let bytes = self.reply_bytes as u64;
        match self.command.merge {
            Some(Merge::Array) => header(self.args.len() - 1) + bytes,
            Some(Merge::Sum) => header(self.reply_bytes),
            Some(Merge::Ok) => b"+OK\r\n".len() as u64,
            None => bytes,
        }
    }

    /// The command's words, with secrets redacted.
    pub fn shown_words(&self) -> impl ExactSizeIterator<Item = &'a [u8]> {
        let words = self.args.from(0).enumerate();
        let is_secret = |at| (self.command.is_secret).is_some_and(|test| test(&self.args, at));
        words.map(move |(at, word)| if is_secret(at) { REDACTED } else { word })
    }
}

/// The bytes of the line that gives a length.
fn header(len: usize) -> u64 {
    u64::from(len.max(1).ilog10()) + 4
}

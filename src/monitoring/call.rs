//! A command that has run.

use std::sync::atomic::Ordering::Relaxed;

use crate::clients::Client;
use crate::commands::{Args, Handler, Registered, Registry};
use crate::keyspace::{DbIndex, Router, Waiter};

const REDACTED: &[u8] = b"(redacted)";
/// Directives whose values are secret end in one of these.
const SECRET_ENDINGS: [&str; 4] = ["pass", "auth", "masteruser", "primaryuser"];

pub struct Call<'a> {
    pub client: &'a Client,
    pub command: &'static Registered,
    pub args: Args<'a>,
    pub db: DbIndex,
    pub nanos: u64,
    pub reply_bytes: usize,
}

impl<'a> Call<'a> {
    #[inline]
    pub fn untimed(
        client: &'a Client,
        command: &'static Registered,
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
        }
    }

    /// A blocked command that has ended, with the time of all its runs.
    pub fn of_waiter(client: &'a Client, waiter: &'a Waiter, router: &'a Router) -> Self {
        Self {
            client,
            command: &Registry::get().all()[usize::from(waiter.command)],
            args: Args::new(&waiter.request.bytes, &waiter.request.spans, router),
            db: waiter.db,
            nanos: client.activity.blocked_nanos.swap(0, Relaxed),
            reply_bytes: 0,
        }
    }

    pub(super) fn has_begun_to_wait(&self) -> bool {
        self.reply_bytes == 0 && matches!(self.command.handler, Handler::Blocking(_))
    }

    /// Its words, without any password.
    pub fn shown_words(&self) -> impl ExactSizeIterator<Item = &'a [u8]> {
        let words = self.args.from(0).enumerate();
        words.map(|(at, word)| if self.is_secret(at) { REDACTED } else { word })
    }

    /// A malformed command may have a password out of place, so this errs towards hiding.
    fn is_secret(&self, at: usize) -> bool {
        let follows = |back: usize, keyword| at > back && self.args.is(at - back, keyword);
        match self.command.name {
            "auth" => at > 0,
            "acl|setuser" | "acl|getuser" | "acl|deluser" => at > 1,
            "acl|dryrun" => at > 3,
            "hello" => follows(1, "auth") || follows(2, "auth"),
            "migrate" => follows(1, "auth") || follows(1, "auth2") || follows(2, "auth2"),
            "config|set" if at > 2 => {
                let name = self.args.get(at - 1).to_ascii_lowercase();
                SECRET_ENDINGS
                    .iter()
                    .any(|ending| name.ends_with(ending.as_bytes()))
            }
            _ => false,
        }
    }
}

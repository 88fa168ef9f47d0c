//! Why a user may not run a command, in each of the wordings that Redis has for it.

use super::User;
use super::selector::Refusal;
use crate::catalog::{Args, CommandSpec};
use crate::resp::Error;

/// Where a command was to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    TopLevel,
    Multi,
    Lua,
}

impl Site {
    pub fn name(self) -> &'static str {
        match self {
            Self::TopLevel => "toplevel",
            Self::Multi => "multi",
            Self::Lua => "lua",
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Denial {
    Right {
        user: Vec<u8>,
        reason: Reason,
        /// The name of the command, key, channel or database.
        object: Vec<u8>,
    },
    /// SORT's `BY` or `GET` option was denied. As in Redis, this is SORT's own error, and is not in ACL LOG.
    SortOption(&'static str),
}

impl Denial {
    #[cold]
    pub(super) fn of_call(user: &User, command: &CommandSpec, args: &Args, why: Refusal) -> Self {
        let (reason, at) = why;
        Self::Right {
            user: user.name().to_vec(),
            reason,
            object: match reason {
                _ if at == 0 => command.name.into(),
                _ => args.get(at).to_vec(),
            },
        }
    }

    /// The message without an error prefix. It names no key or channel.
    pub fn text(&self) -> Vec<u8> {
        match self {
            Self::Right {
                reason: Reason::Database,
                ..
            } => b"No permissions to access database".into(),
            Self::Right { reason, .. } if *reason != Reason::Command => {
                format!("No permissions to access a {}", reason.name()).into()
            }
            _ => self.detailed_text(),
        }
    }

    /// The message as ACL DRYRUN gives it.
    pub fn detailed_text(&self) -> Vec<u8> {
        match self {
            Self::Right {
                user,
                reason: Reason::Database,
                object,
            } => [
                b"User ",
                &user[..],
                b" has no permissions to access database ",
                object,
            ]
            .concat(),
            Self::Right {
                user,
                reason,
                object,
            } => {
                let verb = match reason {
                    Reason::Command => "run",
                    _ => "access",
                };
                let before = format!(" has no permissions to {verb} the '");
                let after = format!("' {}", reason.name());
                [
                    b"User ",
                    &user[..],
                    before.as_bytes(),
                    object,
                    after.as_bytes(),
                ]
                .concat()
            }
            Self::SortOption(option) => {
                format!("{option} option of SORT denied due to insufficient ACL permissions.")
                    .into()
            }
        }
    }

    /// The reply to a client's command.
    pub fn error(&self) -> Error {
        self.error_after("NOPERM ")
    }

    /// What `redis.call` raises.
    pub fn error_in_script(&self) -> Error {
        self.error_after("ERR ACL failure in script: ")
    }

    /// The reply to a command that was allowed when it was queued.
    pub fn error_at_exec(&self) -> Error {
        let Self::Right { reason, .. } = self else {
            return self.error();
        };
        let action = match reason {
            Reason::Database => "access the database",
            Reason::Key => "touch the specified keys",
            Reason::Channel => "access one of the channels used as arguments",
            _ => "execute the command or subcommand",
        };
        Error::from(format!(
            "NOPERM ACLs rules changed between the moment the transaction was accumulated and the \
             EXEC call. This command is no longer allowed for the following reason: no permission \
             to {action}"
        ))
    }

    fn error_after(&self, prefix: &str) -> Error {
        let prefix = match self {
            Self::Right { .. } => prefix,
            Self::SortOption(_) => "ERR ",
        };
        [prefix.as_bytes(), &self.text()].concat().into()
    }
}

/// If several selectors refuse a command, the reason that comes last in this list is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Auth,
    Database,
    Command,
    Key,
    Channel,
    /// A client's certificate names no enabled user.
    TlsCertificate,
}

impl Reason {
    pub const ALL: [Self; 6] = [
        Self::Auth,
        Self::Database,
        Self::Command,
        Self::Key,
        Self::Channel,
        Self::TlsCertificate,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Auth => "auth",
            Self::Database => "database",
            Self::Command => "command",
            Self::Key => "key",
            Self::Channel => "channel",
            Self::TlsCertificate => "tls-cert",
        }
    }
}

//! The directives of users and their rights.

use std::path::PathBuf;
use std::sync::Arc;

use super::Config;
use super::directives::{Access, Directive, Flags};
use super::users::{DEFAULT_USER, NewChannels, Password, User, Users};
use super::values::{choice, parse_choice, parse_integer, parse_path, path, text};

const NEW_CHANNELS: &[(&str, NewChannels)] = &[
    ("allchannels", NewChannels::All),
    ("resetchannels", NewChannels::None),
];

#[derive(Clone, Debug)]
pub struct AclSettings {
    pub file: Option<PathBuf>,
    pub new_channels: NewChannels,
    pub log_max_len: usize,
    /// The users that files declared at startup. The current users are in [`crate::state::acl::Acl`].
    pub(crate) declared: Arc<Users>,
}

impl Default for AclSettings {
    fn default() -> Self {
        Self {
            file: None,
            new_channels: NewChannels::None,
            log_max_len: 128,
            declared: Arc::default(),
        }
    }
}

impl Config {
    /// The users that the server starts with.
    pub fn users(&self) -> Users {
        self.with_default_user(Users::clone(&self.acl.declared))
    }

    /// Warns at startup if a declared default user overrides `requirepass`.
    pub fn warn_of_idle_password(&self) {
        let password = Password::new(&self.requirepass);
        let is_idle = |user: &Arc<User>| user.takes_any_password() || !user.accepts(&password);
        if !self.requirepass.is_empty() && self.acl.declared.get(DEFAULT_USER).is_some_and(is_idle)
        {
            tracing::warn!("requirepass has no effect: the default user is declared without it");
        }
    }

    pub(crate) fn with_default_user(&self, mut users: Users) -> Users {
        let implied = || Arc::new(User::default_with(&self.requirepass));
        users.entry(DEFAULT_USER.to_vec()).or_insert_with(implied);
        users
    }
}

pub const DIRECTIVES: &[Directive] = &[
    Directive {
        name: "aclfile",
        alias: None,
        value: "PATH",
        help: "The ACL file. It is read at startup and by ACL LOAD, and written by ACL SAVE.",
        access: Access::AtStart,
        flags: Flags::empty(),
        get: |config| path(&config.acl.file),
        set: |config, value| parse_path(value).map(|parsed| config.acl.file = parsed),
    },
    Directive {
        name: "acl-pubsub-default",
        alias: None,
        value: "allchannels|resetchannels",
        help: "Whether a new user or selector starts with every channel, or with none.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| choice(NEW_CHANNELS, config.acl.new_channels),
        set: |config, value| {
            parse_choice(NEW_CHANNELS, value).map(|parsed| config.acl.new_channels = parsed)
        },
    },
    Directive {
        name: "acllog-max-len",
        alias: None,
        value: "COUNT",
        help: "The maximum number of entries in ACL LOG.",
        access: Access::Live,
        flags: Flags::empty(),
        get: |config| text(config.acl.log_max_len),
        set: |config, value| {
            parse_integer(value, 0..=i64::MAX).map(|parsed| config.acl.log_max_len = parsed)
        },
    },
];

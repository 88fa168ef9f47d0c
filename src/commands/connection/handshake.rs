//! AUTH and HELLO. There is one user, `default`, whose password is `requirepass`.

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::BEFORE_AUTH;
use super::client::check_name;
use crate::commands::{Args, Command, Context, Flags, Handler, REDIS_VERSION};
use crate::number::parse_int;
use crate::resp::{Error, Outcome, Protocol, Reply};

const UNLOGGED: Flags = BEFORE_AUTH;

pub const COMMANDS: &[Command] = &[
    Command::new("auth", -2, Handler::Session(auth))
        .flags(UNLOGGED)
        .doc("[username] password", "Gives the password."),
    Command::new("hello", -1, Handler::Session(hello))
        .flags(UNLOGGED)
        .doc(
            "[protover [AUTH username password] [SETNAME clientname]]",
            "Chooses RESP2 or RESP3, and describes the server.",
        ),
];

fn auth(context: &Context, args: Args, reply: Reply) -> Outcome {
    match args.len() {
        2 if !context.config.has_password() => {
            return Err(Error::new(
                "ERR AUTH <password> called without any password configured for the default user. \
                 Are you sure your configuration is correct?",
            ));
        }
        2 => log_in(context, b"default", args.get(1))?,
        3 => log_in(context, args.get(1), args.get(2))?,
        _ => return Err(Error::SYNTAX),
    }
    reply.ok()
}

fn log_in(context: &Context, user: &[u8], password: &[u8]) -> Result<(), Error> {
    // Comparing digests hides the password's length as well as its bytes.
    let matches = Sha256::digest(password).ct_eq(&Sha256::digest(&context.config.requirepass));
    if user != b"default" || (context.config.has_password() && !bool::from(matches)) {
        return Err(Error::new(
            "WRONGPASS invalid username-password pair or user is disabled.",
        ));
    }
    context.client.change_mode(|mode| mode.authenticated = true);
    Ok(())
}

fn hello(context: &Context, args: Args, reply: Reply) -> Outcome {
    let client = context.client;
    let protocol = match args.optional(1).map(parse_int) {
        None => client.mode().protocol,
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(Some(_)) => return Err(Error::new("NOPROTO unsupported protocol version")),
        Some(None) => {
            return Err(Error::new(
                "ERR Protocol version is not an integer or out of range",
            ));
        }
    };
    let (mut credentials, mut name) = (None, None);
    let mut options = args.options(2);
    while let Some(option) = options.keyword() {
        match &*option {
            b"AUTH" if options.remaining() >= 2 => {
                credentials = Some((options.value()?, options.value()?))
            }
            b"SETNAME" if options.remaining() >= 1 => name = Some(check_name(options.value()?)?),
            _ => {
                return Err(Error::quoting(
                    "ERR Syntax error in HELLO option '",
                    options.last(),
                    "'",
                ));
            }
        }
    }
    if let Some((user, password)) = credentials {
        log_in(context, user, password)?;
    }
    if context.config.has_password() && !client.mode().authenticated {
        return Err(Error::new(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO \
             <proto> AUTH <user> <pass> option can be used to authenticate the client and select the \
             RESP protocol version at the same time",
        ));
    }
    if let Some(name) = name {
        client.names().name = name.to_vec();
    }
    client.change_mode(|mode| mode.protocol = protocol);

    let mut fields = reply.in_protocol(protocol).map(7);
    fields.field("server").bulk(b"redis");
    fields.field("version").bulk(REDIS_VERSION.as_bytes());
    fields.field("proto").int(protocol as i64);
    fields.field("id").int(client.id.0 as i64);
    fields.field("mode").bulk(b"standalone");
    fields.field("role").bulk(b"master");
    fields.field("modules").array(0);
    fields.done()
}

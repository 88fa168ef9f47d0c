//! CLIENT INFO, LIST, KILL and UNBLOCK, which cover the connections of all workers.

use std::sync::Arc;

use crate::catalog::{Args, Keyword};
use crate::commands::Context;
use crate::commands::blocking::release;
use crate::primitives::number::parse_int;
use crate::resp::{Error, Outcome, Reply};
use crate::state::clients::{Client, ClientId, Endpoint, WaitEnd};
use crate::state::control::ControlRequest;
use crate::store::keyspace::Db;

#[derive(Clone, Copy, PartialEq, Eq)]
enum ClientType {
    Normal,
    PubSub,
    Replica,
    Master,
}

impl ClientType {
    fn parse(name: &[u8]) -> Result<Self, Error> {
        match &*Keyword::new(name) {
            b"NORMAL" => Ok(Self::Normal),
            b"PUBSUB" => Ok(Self::PubSub),
            b"SLAVE" | b"REPLICA" => Ok(Self::Replica),
            b"MASTER" => Ok(Self::Master),
            _ => Err(Error::quoting("ERR Unknown client type '", name, "'")),
        }
    }

    fn of(client: &Client) -> Self {
        if client.peer.is_primary() {
            Self::Master
        } else if client.peer.is_replica() {
            Self::Replica
        } else if client.mode().subscribed {
            Self::PubSub
        } else {
            Self::Normal
        }
    }
}

pub fn info(context: &Context, _: Args, reply: Reply) -> Outcome {
    describe_all(context, std::slice::from_ref(context.client), reply)
}

pub fn list(context: &Context, args: Args, reply: Reply) -> Outcome {
    let clients = &context.server.clients;
    let mut listed = Vec::new();
    if args.len() == 2 {
        listed = clients.all();
    } else if args.len() == 4 && args.is(2, "type") {
        let wanted = ClientType::parse(args.get(3))?;
        listed.extend(
            clients
                .all()
                .into_iter()
                .filter(|client| ClientType::of(client) == wanted),
        );
    } else if args.len() > 3 && args.is(2, "id") {
        for id in args.from(3) {
            let id = parse_int(id).ok_or(Error::new("ERR Invalid client ID"))?;
            listed.extend(clients.find(ClientId(id as u64)));
        }
    } else {
        return Err(Error::SYNTAX);
    }
    describe_all(context, &listed, reply)
}

fn describe_all(context: &Context, clients: &[Arc<Client>], reply: Reply) -> Outcome {
    let lines = clients.iter().map(|client| client.describe(context.now()));
    reply.text(&lines.collect::<Vec<_>>().concat())
}

#[derive(Default)]
struct KillFilter<'a> {
    id: Option<ClientId>,
    client_type: Option<ClientType>,
    remote: Option<&'a [u8]>,
    local: Option<&'a [u8]>,
    user: Option<&'a [u8]>,
    min_age: u64,
    spares_caller: bool,
}

impl<'a> KillFilter<'a> {
    fn parse(context: &Context, args: &Args<'a>) -> Result<Self, Error> {
        let mut filter = Self {
            spares_caller: true,
            ..Self::default()
        };
        let mut options = args.options(2);
        while let Some(option) = options.keyword() {
            let value = options.value()?;
            let positive = || {
                parse_int(value)
                    .filter(|&number| number > 0)
                    .map(|number| number as u64)
            };
            match (&*option, &*Keyword::new(value)) {
                (b"ID", _) => {
                    let id =
                        positive().ok_or(Error::new("ERR client-id should be greater than 0"))?;
                    filter.id = Some(ClientId(id));
                }
                (b"MAXAGE", _) => {
                    parse_int(value)
                        .ok_or(Error::new("ERR maxage is not an integer or out of range"))?;
                    filter.min_age =
                        positive().ok_or(Error::new("ERR maxage should be greater than 0"))?;
                }
                (b"TYPE", _) => filter.client_type = Some(ClientType::parse(value)?),
                (b"ADDR", _) => filter.remote = Some(value),
                (b"LADDR", _) => filter.local = Some(value),
                (b"USER", _) if context.server.acl.find(value).is_some() => {
                    filter.user = Some(value)
                }
                (b"USER", _) => return Err(Error::quoting("ERR No such user '", value, "'")),
                (b"SKIPME", b"YES") => filter.spares_caller = true,
                (b"SKIPME", b"NO") => filter.spares_caller = false,
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(filter)
    }

    fn matches(&self, client: &Client, context: &Context) -> bool {
        let is = |wanted: Option<&[u8]>, address: &Endpoint| {
            wanted.is_none_or(|wanted| wanted == address.to_string().as_bytes())
        };
        self.id.is_none_or(|id| id == client.id)
            && self
                .client_type
                .is_none_or(|wanted| wanted == ClientType::of(client))
            && self.user.is_none_or(|name| name == client.user().name())
            && is(self.remote, &client.endpoints.remote)
            && is(self.local, &client.endpoints.local)
            && client.age_in_seconds(context.now()) >= self.min_age
            && !(self.spares_caller && client.id == context.client.id)
    }
}

pub fn kill(context: &Context, _: &mut Db, args: Args, reply: Reply) -> Outcome {
    let by_address_alone = args.len() == 3;
    let filter = if by_address_alone {
        KillFilter {
            remote: Some(args.get(2)),
            ..KillFilter::default()
        }
    } else {
        KillFilter::parse(context, &args)?
    };
    let mut doomed = context.server.clients.all();
    doomed.retain(|client| filter.matches(client, context));
    for client in &doomed {
        context.server.clients.close_for(context.client, client);
    }
    match doomed.len() {
        0 if by_address_alone => Err(Error::new("ERR No such client")),
        _ if by_address_alone => reply.ok(),
        killed => reply.count(killed),
    }
}

pub fn unblock(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let why = match args.len() {
        3 => WaitEnd::Timeout,
        4 if args.is(3, "timeout") => WaitEnd::Timeout,
        4 if args.is(3, "error") => {
            WaitEnd::Refused(Error::new("UNBLOCKED client unblocked via CLIENT UNBLOCK"))
        }
        4 => {
            return Err(Error::new(
                "ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR",
            ));
        }
        _ => return Err(args.subcommand_misuse()),
    };
    let client = context.server.clients.find(ClientId(args.int(2)? as u64));
    reply.flag(client.is_some_and(|client| {
        if !client.peer.is_waiting() {
            return release(context, db, &client, why);
        }
        let is_released = client.peer.release(why);
        context.server.control.ask(ControlRequest::Wake);
        is_released
    }))
}

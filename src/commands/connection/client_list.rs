//! CLIENT INFO, LIST, KILL and UNBLOCK, which cover the connections of all workers.

use std::fmt::Write;
use std::sync::Arc;

use crate::clients::{Client, ClientId, Ending, Endpoint, Topic, TrackingOptions};
use crate::commands::blocking::{Release, release};
use crate::commands::{Args, Context, Keyword, Registry};
use crate::keyspace::{Db, Millis, Touch};
use crate::number::parse_int;
use crate::persistence::Request;
use crate::resp::{Error, Outcome, Reply};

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

pub fn list(context: &Context, _: &mut Db, args: Args, reply: Reply) -> Outcome {
    let clients = &context.admin.clients;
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
    let lines = clients
        .iter()
        .map(|client| describe_client(client, context.now()));
    reply.text(&lines.collect::<Vec<_>>().concat())
}

/// Its line in CLIENT LIST.
pub fn describe_client(client: &Client, now: Millis) -> Vec<u8> {
    let mut line = String::new();
    describe(&mut line, client, now).expect("a string takes any text");
    line.into()
}

fn describe(line: &mut String, client: &Client, now: Millis) -> std::fmt::Result {
    let (mode, names, activity) = (client.mode(), client.names(), &client.activity);
    let flags = [
        (client.peer.is_replica(), 'S'),
        (client.peer.is_primary(), 'M'),
        (mode.subscribed, 'P'),
        (activity.queued.get() > 0, 'x'),
        (client.activity.is_monitor.get() > 0, 'O'),
        (
            client.waiter().is_some()
                || client.peer.is_waiting()
                || client.activity.is_paused.get() > 0,
            'b',
        ),
        (client.tracking.is_on(), 't'),
        (client.tracking.is_redirect_broken(), 'R'),
        (
            client.tracking.options().contains(TrackingOptions::BCAST),
            'B',
        ),
        (mode.ending != Ending::Open, 'c'),
        (matches!(client.endpoints.local, Endpoint::Unix(_)), 'U'),
        (activity.reads_from_replica.get() > 0, 'r'),
        (mode.no_evict, 'e'),
        (mode.touch == Touch::No, 'T'),
    ];
    let mut flags: String = flags
        .iter()
        .filter(|(set, _)| *set)
        .map(|(_, letter)| letter)
        .collect();
    if flags.is_empty() {
        flags.push('N');
    }
    let last_id = activity.last_command.get().checked_sub(1);
    let command = last_id.map_or("NULL", |id| Registry::get().all()[id as usize].name);
    let (text, user) = (String::from_utf8_lossy, client.user());
    let (input, output) = (activity.pending_input.get(), activity.pending_output.get());

    let endpoints = &client.endpoints;
    write!(
        line,
        "id={} addr={} laddr={}",
        client.id.0, endpoints.remote, endpoints.local
    )?;
    write!(line, " fd={} name={}", endpoints.fd, text(&names.name))?;
    write!(line, " age={}", seconds_since(client.connected_at, now))?;
    write!(
        line,
        " idle={}",
        seconds_since(activity.last_active.get(), now)
    )?;
    write!(line, " flags={flags} db={}", mode.db.index())?;
    let [channels, patterns, shard_channels] = Topic::ALL.map(|topic| client.subscriptions(topic));
    write!(
        line,
        " sub={channels} psub={patterns} ssub={shard_channels}"
    )?;
    write!(line, " multi={}", activity.queued.get() as i64 - 1)?;
    write!(line, " watch={}", activity.watched_keys.get())?;
    write!(
        line,
        " qbuf={input} qbuf-free={}",
        activity.spare_input.get()
    )?;
    // Arguments are read in place, and a connection has no fixed buffer for replies.
    write!(
        line,
        " argv-mem=0 multi-mem={}",
        activity.queued_bytes.get()
    )?;
    write!(
        line,
        " rbs=0 rbp=0 obl=0 oll={}",
        activity.output_pieces.get()
    )?;
    write!(line, " omem={output} tot-mem={}", activity.held_bytes())?;
    write!(line, " events={}", if output > 0 { "rw" } else { "r" })?;
    write!(
        line,
        " cmd={command} user={} redir={} resp={}",
        text(user.name()),
        client.tracking.shown_redirect(),
        mode.protocol as u8
    )?;
    write!(
        line,
        " lib-name={} lib-ver={}",
        text(&names.library),
        text(&names.library_version)
    )?;
    write!(line, " io-thread={}", client.worker())?;
    write!(line, " tot-net-in={}", activity.input_bytes.get())?;
    write!(line, " tot-net-out={}", activity.output_bytes.get())?;
    let unfinished = u64::from(client.waiter().is_some());
    writeln!(
        line,
        " tot-cmds={}",
        activity.commands.get().saturating_sub(unfinished)
    )
}

fn seconds_since(then: Millis, now: Millis) -> u64 {
    now.saturating_sub(then) / 1000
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
                (b"USER", _) if context.admin.acl.find(value).is_some() => {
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
            && seconds_since(client.connected_at, context.now()) >= self.min_age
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
    let mut doomed = context.admin.clients.all();
    doomed.retain(|client| filter.matches(client, context));
    for client in &doomed {
        context.admin.clients.close_for(context.client, client);
    }
    match doomed.len() {
        0 if by_address_alone => Err(Error::new("ERR No such client")),
        _ if by_address_alone => reply.ok(),
        killed => reply.count(killed),
    }
}

pub fn unblock(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let why = match args.len() {
        3 => Release::Timeout,
        4 if args.is(3, "timeout") => Release::Timeout,
        4 if args.is(3, "error") => {
            Release::Refused(Error::new("UNBLOCKED client unblocked via CLIENT UNBLOCK"))
        }
        4 => {
            return Err(Error::new(
                "ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR",
            ));
        }
        _ => return Err(args.subcommand_misuse()),
    };
    let client = context.admin.clients.find(ClientId(args.int(2)? as u64));
    reply.flag(client.is_some_and(|client| {
        if !client.peer.is_waiting() {
            return release(context, db, &client, why);
        }
        let is_released = client.peer.release(why);
        context.admin.storage.ask(Request::Attend);
        is_released
    }))
}

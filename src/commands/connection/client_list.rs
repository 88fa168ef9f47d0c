//! CLIENT INFO, LIST, KILL and UNBLOCK, which cover the connections of all workers.

use std::sync::Arc;

use super::client_filters::{Filters, Purpose};
use crate::catalog::Args;
use crate::commands::Context;
use crate::commands::blocking::release;
use crate::resp::{Error, Outcome, Reply};
use crate::state::clients::{Client, ClientId, WaitEnd};
use crate::state::control::ControlRequest;
use crate::store::keyspace::Db;

pub fn info(context: &Context, _: Args, reply: Reply) -> Outcome {
    describe_all(context, std::slice::from_ref(context.client), reply)
}

pub fn list(context: &Context, args: Args, reply: Reply) -> Outcome {
    let listed = Filters::parse(context, &args, Purpose::List)?.select(context);
    describe_all(context, &listed, reply)
}

fn describe_all(context: &Context, clients: &[Arc<Client>], reply: Reply) -> Outcome {
    let lines = clients.iter().map(|client| client.describe(context.now()));
    reply.text(&lines.collect::<Vec<_>>().concat())
}

pub fn kill(context: &Context, _: &mut Db, args: Args, reply: Reply) -> Outcome {
    let by_address_alone = args.len() == 3;
    let filters = match by_address_alone {
        true => Filters::by_address(args.get(2)),
        false => Filters::parse(context, &args, Purpose::Kill)?,
    };
    let doomed = filters.select(context);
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

//! The filters of CLIENT LIST and CLIENT KILL. Redis has a few of them, and its errors are used for those. The others
//! are Valkey's.

use std::mem::discriminant;
use std::net::IpAddr;
use std::sync::Arc;

use indexmap::IndexSet;

use crate::catalog::{Args, Keyword, Options};
use crate::commands::Context;
use crate::primitives::number::parse_int;
use crate::primitives::time::Millis;
use crate::resp::Error;
use crate::state::clients::{Client, ClientId, Endpoint};
use crate::store::keyspace::DbIndex;

/// The letters that Valkey takes in a filter. A few are for states that no client has here.
const FLAGS: &[u8] = b"ABEIMNOPRSTUbcdeirtux";
const CAPABILITIES: &[u8] = b"r";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    List,
    Kill,
}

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
            b"MASTER" | b"PRIMARY" => Ok(Self::Master),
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

enum Test<'a> {
    Ids(IndexSet<ClientId>),
    Type(ClientType),
    User(&'a [u8]),
    Address(&'a [u8]),
    LocalAddress(&'a [u8]),
    /// Text that is no address matches no client.
    Ip(Option<IpAddr>),
    Name(&'a [u8]),
    Library(&'a [u8]),
    LibraryVersion(&'a [u8]),
    Db(DbIndex),
    /// The client has every one of these letters.
    Flags(&'a [u8]),
    Capabilities(&'a [u8]),
    /// These two are the least number of seconds.
    Age(u64),
    Idle(u64),
}

impl<'a> Test<'a> {
    /// Reads the value of a filter. `name` is in upper case, and may begin with `NOT-`.
    fn parse(context: &Context, name: &str, value: &'a [u8]) -> Result<Self, Error> {
        let letters = |what: &str, known: &[u8]| {
            if value.iter().all(|letter| known.contains(letter)) {
                return Ok(value);
            }
            let which = if name.starts_with("NOT-") {
                name
            } else {
                "provided"
            };
            let text = format!("ERR Unknown {what} found in the {which} filter: ");
            Err(Error::quoting(&text, value, ""))
        };
        Ok(match name.strip_prefix("NOT-").unwrap_or(name) {
            "TYPE" => Self::Type(ClientType::parse(value)?),
            "USER" if context.server.acl.find(value).is_some() => Self::User(value),
            "USER" => return Err(Error::quoting("ERR No such user '", value, "'")),
            "ADDR" => Self::Address(value),
            "LADDR" => Self::LocalAddress(value),
            "IP" => Self::Ip(
                str::from_utf8(value)
                    .ok()
                    .and_then(|text| text.parse().ok()),
            ),
            "NAME" => Self::Name(value),
            "LIB-NAME" => Self::Library(value),
            "LIB-VER" => Self::LibraryVersion(value),
            "DB" => {
                let settings = &context.config.data;
                let db = settings.database(integer(name, value)?);
                let last = settings.databases - 1;
                Self::Db(
                    db.ok_or_else(|| format!("ERR {name} number should be between 0 and {last}"))?,
                )
            }
            "FLAGS" => Self::Flags(letters("flags", FLAGS)?),
            "CAPA" => Self::Capabilities(letters("capa", CAPABILITIES)?),
            _ if name == "MAXAGE" => Self::Age(seconds("maxage", value)?),
            _ if name == "IDLE" => Self::Idle(seconds("idle", value)?),
            _ => return Err(Error::SYNTAX),
        })
    }

    fn holds_for(&self, client: &Client, now: Millis) -> bool {
        let is_named = |wanted: &[u8], own: &[u8]| !own.is_empty() && own == wanted;
        let is_at = |wanted: &[u8], own: &Endpoint| wanted == own.to_string().as_bytes();
        let has_all =
            |wanted: &[u8], own: &str| wanted.iter().all(|it| own.as_bytes().contains(it));
        match *self {
            Self::Ids(ref ids) => ids.contains(&client.id),
            Self::Type(wanted) => wanted == ClientType::of(client),
            Self::User(name) => name == client.user().name(),
            Self::Address(address) => is_at(address, &client.endpoints.remote),
            Self::LocalAddress(address) => is_at(address, &client.endpoints.local),
            Self::Ip(ip) => {
                matches!(client.endpoints.remote, Endpoint::Tcp(own) if ip == Some(own.ip()))
            }
            Self::Name(name) => is_named(name, &client.names().name),
            Self::Library(name) => is_named(name, &client.names().library),
            Self::LibraryVersion(name) => is_named(name, &client.names().library_version),
            Self::Db(db) => db == client.mode().db,
            Self::Flags(letters) => has_all(letters, &client.flags()),
            Self::Capabilities(letters) => has_all(letters, client.capabilities()),
            Self::Age(seconds) => client.age_in_seconds(now) >= seconds,
            Self::Idle(seconds) => client.idle_seconds(now) >= seconds,
        }
    }
}

fn integer(name: &str, text: &[u8]) -> Result<i64, Error> {
    parse_int(text).ok_or_else(|| format!("ERR {name} is not an integer or out of range").into())
}

fn seconds(name: &str, text: &[u8]) -> Result<u64, Error> {
    match integer(name, text)? {
        seconds @ 1.. => Ok(seconds as u64),
        _ => Err(format!("ERR {name} should be greater than 0").into()),
    }
}

/// Reads one ID, and then as many as follow it.
fn read_ids(
    args: &Args,
    options: &mut Options,
    purpose: Purpose,
) -> Result<IndexSet<ClientId>, Error> {
    let mut ids = IndexSet::new();
    while ids.is_empty()
        || args
            .optional(options.position())
            .and_then(parse_int)
            .is_some()
    {
        let id = parse_int(options.value()?);
        let id = match purpose {
            Purpose::List => id.ok_or(Error::new("ERR Invalid client ID"))?,
            Purpose::Kill => (id.filter(|&id| id > 0))
                .ok_or(Error::new("ERR client-id should be greater than 0"))?,
        };
        ids.insert(ClientId(id as u64));
    }
    Ok(ids)
}

struct Filter<'a> {
    test: Test<'a>,
    is_negated: bool,
}

/// A client is selected if it passes every filter.
pub struct Filters<'a> {
    all: Vec<Filter<'a>>,
    skips_caller: bool,
}

impl<'a> Filters<'a> {
    pub fn by_address(address: &'a [u8]) -> Self {
        let filter = Filter {
            test: Test::Address(address),
            is_negated: false,
        };
        Self {
            all: vec![filter],
            skips_caller: false,
        }
    }

    pub fn parse(context: &Context, args: &Args<'a>, purpose: Purpose) -> Result<Self, Error> {
        let mut filters = Self {
            all: Vec::new(),
            skips_caller: purpose == Purpose::Kill,
        };
        let mut options = args.options(2);
        while let Some(keyword) = options.keyword() {
            let name = str::from_utf8(&keyword).or(Err(Error::SYNTAX))?;
            let test = match name {
                "SKIPME" => {
                    filters.skips_caller = match &*Keyword::new(options.value()?) {
                        b"YES" => true,
                        b"NO" => false,
                        _ => return Err(Error::SYNTAX),
                    };
                    continue;
                }
                "ID" | "NOT-ID" => Test::Ids(read_ids(args, &mut options, purpose)?),
                _ => Test::parse(context, name, options.value()?)?,
            };
            let is_negated = name.starts_with("NOT-");
            filters.add(Filter { test, is_negated }, purpose);
        }
        Ok(filters)
    }

    /// A filter that is repeated replaces the earlier one, but IDs add up. The exception is the IDs to kill, of
    /// which Redis takes only the last.
    fn add(&mut self, new: Filter<'a>, purpose: Purpose) {
        let kind = |filter: &Filter<'a>| (discriminant(&filter.test), filter.is_negated);
        let Some(old) = self.all.iter_mut().find(|old| kind(old) == kind(&new)) else {
            return self.all.push(new);
        };
        match (&mut old.test, new.test) {
            (Test::Ids(ids), Test::Ids(more)) if new.is_negated || purpose == Purpose::List => {
                ids.extend(more);
            }
            (earlier, later) => *earlier = later,
        }
    }

    /// The clients in the order of the ID filter if there is one, and otherwise oldest first.
    pub fn select(&self, context: &Context) -> Vec<Arc<Client>> {
        let clients = &context.server.clients;
        let named = self.all.iter().find_map(|filter| match &filter.test {
            Test::Ids(ids) if !filter.is_negated => Some(ids),
            _ => None,
        });
        let mut selected = match named {
            Some(ids) => ids.iter().filter_map(|&id| clients.find(id)).collect(),
            None => clients.all(),
        };
        selected.retain(|client| {
            let passes =
                |filter: &Filter| filter.test.holds_for(client, context.now()) != filter.is_negated;
            self.all.iter().all(passes) && !(self.skips_caller && client.id == context.client.id)
        });
        selected
    }
}

//! What SENTINEL's subcommands do. Those that change the state are answered once it is on the disk.

mod configure;
mod describe;

use super::group::{Group, PRIMARY};
use super::member::Role;
use super::names::Resolution;
use super::{HELLO_CHANNEL, Sentinel, SentinelOutput, Ticket, Value};
use crate::config::sentinel::{
    GroupOptions, GroupState, HostPort, Words, parse_group_name, parse_id,
};
use crate::primitives::glob;
use crate::primitives::number::parse_int;
use crate::resp::Error;

const NO_SUCH_GROUP: Error = Error::new("ERR No such master with that name");

enum Answer {
    Now(Value),
    OnceSaved(Value),
    /// The command is to be run again when a name has been resolved.
    Later,
}

type Answered = Result<Answer, Error>;

impl Sentinel {
    pub(super) fn command(&mut self, ticket: Ticket, mut words: Words) {
        words
            .iter_mut()
            .take(1)
            .for_each(|word| word.make_ascii_lowercase());
        let borrowed: Vec<_> = words.iter().map(Vec::as_slice).collect();
        let answer = match borrowed[..] {
            [b"sentinel", name, ref arguments @ ..] => {
                self.subcommand(&name.to_ascii_lowercase(), arguments)
            }
            [b"publish", HELLO_CHANNEL, message] => {
                self.hear(message);
                Ok(Answer::Now(Value::Int(1)))
            }
            _ => Err(Error::new(
                "ERR Only HELLO messages are accepted by Sentinel instances.",
            )),
        };
        match answer.unwrap_or_else(|error| Answer::Now(Value::Error(error.text().into()))) {
            Answer::Now(value) => self
                .context
                .outputs
                .push(SentinelOutput::Answer(ticket, value)),
            Answer::OnceSaved(value) => self.context.answer_once_saved(ticket, value),
            Answer::Later => self.parked.push((ticket, words)),
        }
    }

    fn subcommand(&mut self, name: &[u8], arguments: &[&[u8]]) -> Answered {
        match (name, arguments) {
            (b"is-master-down-by-addr", &[host, port, epoch, candidate]) => {
                self.give_opinion((host, port), epoch, candidate)
            }
            (b"monitor", &[name, host, port, quorum]) => self.monitor(name, (host, port), quorum),
            (b"remove", [name]) => self.remove(name),
            (b"reset", [pattern]) => Ok(self.reset(pattern)),
            (b"failover", [name]) => self.force_failover(name),
            (b"set", [name, changes @ ..]) => self.set(name, changes),
            (b"config", _) => self.config(arguments),
            (b"debug", _) => self.debug(arguments).map(Answer::Now),
            (b"flushconfig", []) => Ok(self.changed(Value::ok())),
            _ => self.query(name, arguments).map(Answer::Now),
        }
    }

    fn query(&self, name: &[u8], arguments: &[&[u8]]) -> Result<Value, Error> {
        let context = &self.context;
        Ok(match (name, arguments) {
            (b"myid", []) => Value::text(&context.id),
            (b"masters", []) => {
                let groups = self.groups.values();
                Value::Array(groups.map(|group| group.fields(PRIMARY, context)).collect())
            }
            (b"master", [name]) => self.group(name)?.fields(PRIMARY, context),
            (b"replicas" | b"slaves", [name]) => self.group(name)?.list(Role::Replica, context),
            (b"sentinels", [name]) => self.group(name)?.list(Role::Sentinel, context),
            (b"get-master-addr-by-name", [name]) => {
                self.group(name).map_or(Value::NullArray, |group| {
                    let address = context.shown(&group.members[group.acting_primary()].address);
                    Value::Array(vec![Value::text(address.host), Value::text(address.port)])
                })
            }
            (b"ckquorum", [name]) => Value::Status(self.group(name)?.check_quorum()?),
            (b"info-cache", names) => {
                let groups = self.groups.values();
                let asked = groups.filter(|group| names.contains(&group.name.as_bytes()));
                let pair =
                    |group: &Group| [Value::text(&group.name), group.cached_reports(context)];
                Value::Array(asked.flat_map(pair).collect())
            }
            (b"pending-scripts", []) => context.scripts.describe(context.now),
            _ => return Err(Error::SYNTAX),
        })
    }

    fn group(&self, name: &[u8]) -> Result<&Group, Error> {
        let group = str::from_utf8(name)
            .ok()
            .and_then(|name| self.groups.get(name));
        group.ok_or(NO_SUCH_GROUP)
    }

    fn group_mut(
        &mut self,
        name: &[u8],
    ) -> Result<(&mut Group, &mut super::SentinelContext), Error> {
        let group = str::from_utf8(name)
            .ok()
            .and_then(|name| self.groups.get_mut(name));
        Ok((group.ok_or(NO_SUCH_GROUP)?, &mut self.context))
    }

    fn changed(&mut self, answer: Value) -> Answer {
        self.context.ledger.note_change();
        Answer::OnceSaved(answer)
    }

    fn give_opinion(
        &mut self,
        (host, port): (&[u8], &[u8]),
        epoch: &[u8],
        candidate: &[u8],
    ) -> Answered {
        let epoch = parse_int(port)
            .and(parse_int(epoch))
            .ok_or(Error::NOT_INTEGER)?;
        let opinion = |is_down: bool, leader: Option<&str>, epoch: u64| {
            let leader = Value::text(leader.unwrap_or("*"));
            Value::Array(vec![
                Value::Int(is_down.into()),
                leader,
                Value::Int(epoch as i64),
            ])
        };
        let context = &mut self.context;
        let group = HostPort::parse(host, port).ok().and_then(|address| {
            context.resolve(&address);
            // A primary that has been replaced needs no second failover.
            let mut groups = self.groups.values_mut();
            groups.find(|group| {
                context.is_same(&group.primary().address, &address)
                    && group.acting_primary() == PRIMARY
            })
        });
        let Some(group) = group else {
            return Ok(Answer::Now(opinion(false, None, 0)));
        };
        let is_down = group.primary().is_down() && !context.is_tilted();
        let Ok(candidate) = parse_id(candidate) else {
            return Ok(Answer::Now(opinion(is_down, None, 0)));
        };
        group.vote_for(&candidate, epoch.max(0) as u64, context);
        let vote = &group.vote;
        Ok(Answer::OnceSaved(opinion(
            is_down,
            vote.leader.as_deref(),
            vote.epoch,
        )))
    }

    fn monitor(&mut self, name: &[u8], (host, port): (&[u8], &[u8]), quorum: &[u8]) -> Answered {
        let refusal = |cause: String| Error::from(format!("ERR {cause}"));
        parse_int(quorum).ok_or(Error::new("ERR Invalid quorum"))?;
        parse_int(port).ok_or(Error::new("ERR Invalid port"))?;
        let context = &mut self.context;
        let options = GroupOptions {
            down_after: context.periods.default_down_after,
            failover_timeout: context.periods.default_failover_timeout,
            ..GroupOptions::with_quorum(quorum).map_err(refusal)?
        };
        let address = HostPort::parse(host, port).map_err(refusal)?;
        match context.resolve(&address) {
            Resolution::Known => {}
            Resolution::Pending => return Ok(Answer::Later),
            Resolution::Failed => {
                return Err(Error::new("ERR Invalid IP address or hostname specified"));
            }
        }
        let name = parse_group_name(name).map_err(refusal)?;
        if self.groups.contains_key(&name) {
            return Err(Error::new("ERR Duplicate master name."));
        }
        let mut state = GroupState::new(address, options);
        // This Sentinel may have voted for a primary of this name before a SENTINEL REMOVE.
        state.vote_epoch = context.epoch;
        self.groups
            .insert(name.clone(), Group::new(name, state, context));
        Ok(self.changed(Value::ok()))
    }

    fn remove(&mut self, name: &[u8]) -> Answered {
        let (group, context) = self.group_mut(name)?;
        group.warn("-monitor", PRIMARY, context);
        group.hang_up(context);
        self.groups.retain(|known, _| known.as_bytes() != name);
        Ok(self.changed(Value::ok()))
    }

    fn reset(&mut self, pattern: &[u8]) -> Answer {
        let mut count = 0;
        for (name, group) in &mut self.groups {
            if glob::matches(pattern, name.as_bytes()) {
                group.reset(&mut self.context);
                count += 1;
            }
        }
        Answer::OnceSaved(Value::Int(count))
    }

    fn force_failover(&mut self, name: &[u8]) -> Answered {
        let (group, context) = self.group_mut(name)?;
        if group.failover.is_some() {
            return Err(Error::new("INPROG Failover already in progress"));
        }
        if group.best_replica(context).is_none() {
            return Err(Error::new("NOGOODSLAVE No suitable replica to promote"));
        }
        match group.begin_failover(true, context) {
            true => Ok(Answer::OnceSaved(Value::ok())),
            false => Err(Error::new("ERR There is no later epoch")),
        }
    }
}

//! Whether a Redis or Valkey replica can run the commands of the stream.
//!
//! Such a replica skips a command that it does not know, and the rest of its transaction, but still
//! acknowledges the offset. So it is dropped before it is sent that command. The stream is looked at
//! only while such a replica is attached.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::{Follower, Replication, ReplicationState};
use crate::config::ReplicationSettings;
use crate::state::clients::{Clients, Greeting};
use crate::state::persistence::{RawRecord, hinted_name, raw_records};
use crate::store::rdb::{DumpPayload, Needs, Version, quoted};

/// The auxiliary field of an RDB that keeps [`Replication::has_invalidated`] over a restart or a full sync.
pub const INVALIDATED_FIELD: &str = "shardine-invalidated";

const VERSION_ADVICE: &str = "; if it is new enough, set repl-assume-redis-version";

/// What a replica needs in order to run a record.
#[derive(Clone, Copy)]
enum Requirement<'a> {
    /// A module, by its name in `repl-assume-modules`.
    Module(&'a [u8]),
    FieldDeadlines,
    /// A Redis that has this RDB version.
    Redis(Version),
    /// XIDMPRECORD. It only helps to refuse a later XADD IDMP, which Valkey does not have.
    IdempotentId,
    /// The RDB features in RESTORE's value.
    Payload(Needs),
}

/// A record that not every replica can run.
struct SpecialRecord<'a> {
    requirement: Requirement<'a>,
    /// The real name, if the record has another.
    name: &'a [u8],
    record: RawRecord<'a>,
}

fn special_records(records: &[u8]) -> impl Iterator<Item = SpecialRecord<'_>> {
    let mut hinted = None;
    raw_records(records).filter_map(move |record| {
        let mut words = record.words();
        let name = words.next()?;
        let argument = words.next().unwrap_or_default();
        let name = std::mem::replace(&mut hinted, hinted_name(name, argument)).unwrap_or(name);
        let requirement = requirement_of(name, record)?;
        Some(SpecialRecord {
            requirement,
            name,
            record,
        })
    })
}

/// shardine logs only a few of these commands itself. The others come from a Redis primary, and are
/// passed on to this server's own replicas.
fn requirement_of<'a>(name: &'a [u8], record: RawRecord) -> Option<Requirement<'a>> {
    if let Some(dot) = name.iter().position(|&byte| byte == b'.') {
        return Some(Requirement::Module(module_of(&name[..dot])));
    }
    let is = |command: &str| name.eq_ignore_ascii_case(command.as_bytes());
    match name.first()?.to_ascii_lowercase() {
        b'a' if name.get(..2)?.eq_ignore_ascii_case(b"ar") => {
            Some(Requirement::Redis(Version::RELEASES))
        }
        b'b' if is("bless") => Some(Requirement::Redis(Version::BLESSINGS)),
        b'h' if is("hpexpireat") || is("hpersist") || is("hsetex") => {
            Some(Requirement::FieldDeadlines)
        }
        b's' if is("spexpireat") || is("spersist") || is("saddex") => {
            Some(Requirement::Redis(Version::MEMBER_DEADLINES))
        }
        b'v' if is("vadd") || is("vrem") || is("vsetattr") => {
            Some(Requirement::Module(b"vectorset"))
        }
        b'x' if is("xidmprecord") => Some(Requirement::IdempotentId),
        b'x' if is("xnack") => Some(Requirement::Redis(Version::RELEASES)),
        b'x' if is("xcfgset") || is("xdelex") || is("xackdel") => {
            Some(Requirement::Redis(Version::PRODUCERS))
        }
        b'x' if is("xadd") => {
            let option = record.words().nth(2)?.get(..4)?;
            let is_idempotent = option.eq_ignore_ascii_case(b"idmp");
            is_idempotent.then_some(Requirement::Redis(Version::PRODUCERS))
        }
        b'r' if is("restore") || is("restore-asking") => {
            DumpPayload::needs(record.words().nth(3)?).map(Requirement::Payload)
        }
        _ => None,
    }
}

/// A module is named by the prefix of its commands, except that `bf` stands for all of RedisBloom's.
fn module_of(prefix: &[u8]) -> &[u8] {
    let others = ["cf", "cms", "tdigest", "topk"];
    match others
        .iter()
        .any(|it| prefix.eq_ignore_ascii_case(it.as_bytes()))
    {
        true => b"bf",
        false => prefix,
    }
}

/// Fails, with the reason, unless a Redis with this greeting is known to run all of these records.
pub fn check_records(
    greeting: &Greeting,
    settings: &ReplicationSettings,
    records: &[u8],
) -> Result<(), String> {
    let mut compatibility = Compatibility::default();
    special_records(records).try_for_each(|it| compatibility.admit((greeting, settings), &it, 0))
}

/// What one replica is known to run, and the records that are hidden from it.
#[derive(Default)]
pub struct Compatibility {
    /// The RDB version of the replica's snapshot. A replica that answers at all has loaded that version.
    pub proven: Option<Version>,
    /// Whether the replica has data from this server's stream, which a snapshot would replace.
    pub has_our_data: bool,
    /// The ranges of the stream, in order, where the replica gets a PING of the same length instead of a record.
    blanks: VecDeque<Range<u64>>,
}

impl Compatibility {
    /// Fails, with the reason, if the replica must not be sent this record. The record's range is relative
    /// to `offset` in the stream.
    fn admit(
        &mut self,
        (greeting, settings): (&Greeting, &ReplicationSettings),
        special: &SpecialRecord,
        offset: u64,
    ) -> Result<(), String> {
        let is_valkey = greeting.valkey_version.is_some();
        let proven = self.proven.filter(|_| !is_valkey);
        let known = greeting
            .version(settings)
            .max(proven.unwrap_or(Version::BASE));
        let has_module = |name: &[u8]| greeting.has_module(name, settings);
        let lacks_type = |needs: Needs| needs.type_beyond(has_module).is_some();
        let can_run = match special.requirement {
            Requirement::Module(needed) => has_module(needed),
            Requirement::FieldDeadlines => {
                greeting.wants_valkeys_format() || known >= Version::FIELD_DEADLINES
            }
            Requirement::Redis(version) => known >= version,
            Requirement::IdempotentId if is_valkey => {
                let Range { start, end } = special.record.range();
                self.blanks
                    .push_back(offset + start as u64..offset + end as u64);
                true
            }
            Requirement::IdempotentId => known >= Version::PRODUCERS,
            Requirement::Payload(needs) if lacks_type(needs) => false,
            Requirement::Payload(needs) if needs.version == Version::VALKEY => {
                greeting.wants_valkeys_format()
            }
            Requirement::Payload(needs) => known >= needs.version,
        };
        if can_run {
            return Ok(());
        }
        let advice = match special.requirement {
            Requirement::Module(_) => "; if it has that module, set repl-assume-modules",
            Requirement::Payload(needs) if lacks_type(needs) => "",
            _ if is_valkey => "",
            _ => VERSION_ADVICE,
        };
        let key = special.record.words().nth(1).unwrap_or_default();
        let name = quoted(special.name);
        let key = quoted(key);
        Err(format!(
            "it is not known to run {name} on the key {key}{advice}"
        ))
    }

    /// Overwrites the hidden records in `bytes`, which begin at `offset` in the stream. Overwriting them,
    /// rather than removing them, keeps all replicas' offsets the same.
    pub fn blank_out(&mut self, bytes: &mut [u8], offset: u64) {
        let end = offset + bytes.len() as u64;
        for blank in self.blanks.iter().take_while(|blank| blank.start < end) {
            let ping = ping_of_length((blank.end - blank.start) as usize);
            let from = blank.start.max(offset);
            let to = blank.end.min(end);
            let within = |start: u64| (from - start) as usize..(to - start) as usize;
            bytes[within(offset)].copy_from_slice(&ping[within(blank.start)]);
        }
        let sent = self.blanks.partition_point(|blank| blank.end <= end);
        self.blanks.drain(..sent);
    }
}

impl Replication {
    pub fn note_invalidation(&self) {
        self.has_invalidated.store(true, Relaxed);
    }

    pub fn has_invalidated(&self) -> bool {
        self.has_invalidated.load(Relaxed)
    }

    /// Checks that a replica may resume after a change of primary. Redis and Valkey learn of invalidated keys only from
    /// a primary's DELs, and the last primary may have stopped before it had sent them all.
    pub fn check_new_primary(&self, greeting: &Greeting) -> Result<(), String> {
        match greeting.is_other_server() && self.has_invalidated() {
            true => Err("it may still have keys that CACHE.INVALIDATE has deleted".into()),
            false => Ok(()),
        }
    }

    /// Drops the replicas that could not run these records, which are about to be added to the stream.
    pub(super) fn drop_incompatible(
        &self,
        state: &mut ReplicationState,
        records: &[u8],
        clients: &Clients,
    ) {
        let is_concerned =
            |follower: &Follower| follower.cursor.is_some() && follower.greeting.is_other_server();
        if !state.followers.iter().any(is_concerned) {
            return;
        }
        let offset = state.history.offset();
        let settings = &state.settings;
        for record in special_records(records) {
            for follower in state.followers.iter_mut().filter(|it| is_concerned(it)) {
                let replica = (&follower.greeting, settings);
                if let Err(reason) = follower.compatibility.admit(replica, &record, offset) {
                    self.drop_follower(follower, &reason, clients);
                }
            }
        }
    }
}

impl ReplicationState {
    /// Checks that a replica which resumes from this offset can run all that the backlog has for it.
    pub fn check_backlog(
        &self,
        greeting: &Greeting,
        mut offset: u64,
    ) -> Result<Compatibility, String> {
        const PIECE_BYTES: usize = 1 << 20;

        let mut compatibility = Compatibility::default();
        let mut bytes = Vec::new();
        while greeting.is_other_server() {
            let held = bytes.len();
            let next = offset + bytes.len() as u64;
            if self.history.read(next, PIECE_BYTES.max(held), &mut bytes) == 0 {
                break;
            }
            // A hint at the very end waits for its command, so it is read again with the next piece.
            let commands = raw_records(&bytes).filter(|record| !record.is_hint());
            let whole = commands.last().map_or(0, |record| record.range().end);
            for record in special_records(&bytes[..whole]) {
                compatibility.admit((greeting, &self.settings), &record, offset)?;
            }
            bytes.drain(..whole);
            offset += whole as u64;
        }
        Ok(compatibility)
    }
}

impl Follower {
    /// Fails, with the reason, if the replica must not be sent such a snapshot. Redis and Valkey drop their
    /// own data before they find that they cannot read one. So a Redis whose version is only a guess may
    /// try only if it has none of this server's data to lose.
    pub fn check_snapshot(
        &self,
        needs: Needs,
        settings: &ReplicationSettings,
    ) -> Result<(), String> {
        let greeting = &self.greeting;
        let may_try = !greeting.has_known_version(settings) && !self.compatibility.has_our_data;
        if !greeting.is_other_server() {
            return Ok(());
        }
        if let Some(added_type) = needs.type_beyond(|name| greeting.has_module(name, settings)) {
            return Err(format!("it cannot hold {}", added_type.plural));
        }
        let data = match needs.version {
            version if may_try || version <= greeting.version(settings) => return Ok(()),
            Version::FIELD_DEADLINES => "deadlines of hash fields",
            Version::MEMBER_DEADLINES => "deadlines of set members",
            _ if needs.has_arrays => "arrays",
            _ => "what XADD IDMP, XCFGSET or XNACK leave in a stream",
        };
        Err(match greeting.valkey_version {
            Some(_) => format!("it cannot hold {data}"),
            None => format!("it is not known to hold {data}{VERSION_ADVICE}"),
        })
    }
}

/// A harmless command that is exactly `len` bytes long. `len` must be at least 40.
fn ping_of_length(len: usize) -> Vec<u8> {
    let head = |name: &str, padding: usize| {
        format!("*2\r\n${}\r\n{name}\r\n${padding}\r\n", name.len()).into_bytes()
    };
    let fit = |name: &str| {
        let paddings = (len - 40..len).rev();
        let mut heads = paddings.map(|padding| (head(name, padding), padding));
        heads.find(|(head, padding)| head.len() + padding + 2 == len)
    };
    // One length is missed wherever the padding's own length gains a digit. A harmless command with a
    // longer name fills that gap.
    let (mut record, _) = fit("PING")
        .or_else(|| fit("EXISTS"))
        .expect("one of the two fits");
    record.resize(len - 2, b'-');
    record.extend_from_slice(b"\r\n");
    record
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blank_of_any_length_is_one_whole_record() {
        for len in 40..1100 {
            let blank = ping_of_length(len);
            let record = raw_records(&blank).next().unwrap();
            assert_eq!((record.range(), record.words().count()), (0..len, 2));
        }
    }
}

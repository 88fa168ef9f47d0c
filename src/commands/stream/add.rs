//! Adding entries to a stream, and setting the ID that they must follow.

use super::BOOKKEEPING;
use super::ids::{self, NewId};
use super::producer::Retry;
use super::trim::{TrimOptions, XTRIM, trim_and_log};
use crate::catalog::{Args, KeySpec, KeyUse, Keyword, Tip};
use crate::commands::Command;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Edit, Event};
use crate::store::types::stream::{MAX_ENTRY_BYTES, References, Stream, StreamId, Trim};
use crate::store::types::{Collection, Limits};

const KEY: &[KeySpec] = &[KeySpec::at(1, KeyUse::RW_UPDATE)];

pub const COMMANDS: &[Command] = &[
    Command::write("xadd", -5, xadd)
        .denyoom()
        .fast()
        .keys(KEY)
        .tips(&[Tip::RandomOutput])
        .doc(
            "key [NOMKSTREAM] [KEEPREF | DELREF | ACKED] [IDMPAUTO pid | IDMP pid iid] \
         [<MAXLEN | MINID> [= | ~] threshold [LIMIT count]] <* | id> field value [field value ...]",
            "Appends an entry to a stream, and optionally trims it.",
        ),
    Command::write("xsetid", -3, xsetid)
        .denyoom()
        .fast()
        .keys(KEY)
        .doc(
            "key last-id [ENTRIESADDED entries-added] [MAXDELETEDID max-deleted-id]",
            "Sets a stream's last ID and counters.",
        ),
];

struct Addition<'a> {
    id: NewId,
    /// The position of the first field.
    fields: usize,
    may_create: bool,
    retry: Option<Retry<'a>>,
    trim: Option<Trim>,
}

impl<'a> Addition<'a> {
    #[inline]
    fn parse(args: Args<'a>, db: &Db) -> Result<Self, Error> {
        let mut trim = TrimOptions::new(db);
        let mut id = NewId::Automatic;
        let mut may_create = true;
        let mut retry = None;
        let mut words = args.options(2);
        while let Ok(word) = words.value()
            && word != b"*"
        {
            match &*Keyword::new(word) {
                b"NOMKSTREAM" => may_create = false,
                b"IDMP" if words.remaining() > 1 => {
                    retry = Some(Retry::parse(retry, words.value()?, Some(words.value()?))?);
                }
                b"IDMPAUTO" if words.remaining() > 0 => {
                    retry = Some(Retry::parse(retry, words.value()?, None)?);
                }
                keyword if trim.take(keyword, &mut words)? => {}
                _ => {
                    id = NewId::parse(word)?;
                    break;
                }
            }
        }
        if retry.is_some() && id != NewId::Automatic && !db.is_replaying() {
            return Err(Error::new(
                "ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs",
            ));
        }
        let trim = trim.finish(db.limits())?;
        if words.remaining() == 0 || !words.remaining().is_multiple_of(2) {
            return Err(Error::arity("xadd"));
        }
        if id == NewId::Exact(StreamId::MIN) {
            return Err(Error::new(
                "ERR The ID specified in XADD must be greater than 0-0",
            ));
        }
        let fields = words.position();
        Ok(Self {
            id,
            fields,
            may_create,
            retry,
            trim,
        })
    }
}

/// The stream to change, which takes its settings from the directives if it is new.
#[inline]
pub fn change_or_create<'a>(key: &'a mut Edit<Stream>, limits: &Limits) -> &'a mut Stream {
    let is_new = !key.exists();
    let stream = key.change();
    if is_new {
        stream.idempotency_mut().set_window(limits.into());
    }
    stream
}

fn xadd(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let limits = db.limits();
    let now = db.now();
    let addition = Addition::parse(args, db)?;
    let is_replaying = db.is_replaying();
    let fields = args.pairs(addition.fields);
    let mut key = db.edit::<Stream>(args.key(1), Event::stream("xadd"))?;
    if !key.exists() && !addition.may_create {
        return reply.null();
    }
    let retry = addition.retry.map(|retry| retry.names(fields.clone()));
    if let (Some((producer, name)), Some(stream)) = (&retry, key.get())
        // Redis logs a new entry with its ID, and a retry as it was sent.
        && addition.id == NewId::Automatic
        && let Some(id) = (stream.idempotency().find(producer, name, now))
            .or(is_replaying.then_some(StreamId::MIN))
    {
        key.log_nothing();
        key.set_event(BOOKKEEPING);
        key.change().idempotency_mut().duplicates += 1;
        return reply.bulk(&id.text());
    }
    let last_id = key.get().map(|stream| stream.log().history().last_id);
    let id = addition.id.resolve(last_id.unwrap_or_default(), now)?;
    if args.from(addition.fields).map(<[u8]>::len).sum::<usize>() > MAX_ENTRY_BYTES {
        return Err(Error::new("ERR Elements are too large to be stored"));
    }

    let stream = change_or_create(&mut key, limits);
    stream.push(id, fields, limits);
    // A plain trim fits in the same record, unless another must find the entry first.
    let is_plain = |trim: &Trim| trim.references == References::Keep && retry.is_none();
    let (plain_trim, other_trim) = match addition.trim {
        Some(trim) if is_plain(&trim) => (Some(trim), None),
        trim => (None, trim),
    };
    let is_trimmed = plain_trim.is_some_and(|trim| stream.trim(trim) > 0);
    let len = stream.len();
    key.log_on_key("XADD", |record| {
        if is_trimmed {
            record.word("MAXLEN").int(len);
        }
        record.word(id.text()).words(args.from(addition.fields));
    });
    if let Some((producer, name)) = &retry {
        key.change()
            .idempotency_mut()
            .record(producer, name, id, now);
        key.log_on_key("XIDMPRECORD", |record| {
            record.word(producer).word(name).word(id.text());
        });
    }
    if is_trimmed || other_trim.is_some_and(|trim| trim_and_log(&mut key, trim) > 0) {
        key.add_event(XTRIM);
    }
    reply.bulk(&id.text())
}

fn xsetid(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let too_small =
        |bound| format!("ERR The ID specified in XSETID is smaller than {bound}").into();
    let last_id = ids::exact(args.get(2))?;
    let mut entries_added = None;
    let mut max_deleted_id = StreamId::MIN;
    let mut options = args.options(3);
    while let Some(option) = options.keyword() {
        match &*option {
            b"ENTRIESADDED" => {
                let negative = Error::new("ERR entries_added must be positive");
                entries_added = Some(u64::try_from(options.int()?).or(Err(negative))?);
            }
            b"MAXDELETEDID" => max_deleted_id = ids::exact(options.value()?)?,
            _ => return Err(Error::SYNTAX),
        }
        if last_id < max_deleted_id {
            return Err(too_small("the provided max_deleted_entry_id"));
        }
    }

    let is_replaying = db.is_replaying();
    let mut key = db.edit::<Stream>(
        args.key(1),
        Event::stream("xsetid").unwatched().waking_nobody(),
    )?;
    let stream = key.get().ok_or(Error::NO_SUCH_KEY)?;
    let mut history = *stream.log().history();
    if is_replaying {
        // The server that wrote the log may have had a restored stream whose history was impossible.
        entries_added = entries_added.map(|added| added.max(stream.len() as u64));
    }
    if last_id < history.max_deleted_id {
        return Err(too_small("current max_deleted_entry_id"));
    }
    if stream.log().last().is_some_and(|top| last_id < top.id) {
        return Err(too_small("the target stream top item"));
    }
    if entries_added.is_some_and(|added| added < stream.len() as u64) {
        return Err(Error::new(
            "ERR The entries_added specified in XSETID is smaller than the target stream length",
        ));
    }
    history.last_id = last_id;
    history.entries_added = entries_added.unwrap_or(history.entries_added);
    if max_deleted_id != StreamId::MIN {
        history.max_deleted_id = max_deleted_id;
    }
    key.change().set_history(history);
    reply.ok()
}

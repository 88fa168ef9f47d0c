//! DUMP and RESTORE, over whatever the other families of the run have stored. The payloads differ,
//! so each server restores the other's.

use shardine::store::keyspace;
use shardine::store::rdb::{DumpPayload, Writer};
use support::Value;

use super::stream::without_clock;
use crate::differential::command::{Command, Exchange};
use crate::differential::compare::Compare::{Exact, Reduced, Type};
use crate::differential::compare::NEAR_MILLIS;
use crate::differential::contents::{READERS, compare_key};
use crate::differential::pair::{Failure, Outcome, Pair};
use crate::differential::template::{Family, Template, compared, exact};
use crate::differential::values::{self, Dice};

pub const FAMILY: Family = Family {
    name: "dump",
    templates: TEMPLATES,
};

#[rustfmt::skip]
const TEMPLATES: &[Template] = &[
    compared(Type, "DUMP <key>").often().intact().then(swap_payloads),
    exact("MIGRATE 127.0.0.1 0 (~nokey (0|x) (10|x) [COPY] [AUTH <word>|KEYS ~nokey|junk]|'' 0 10 [REPLACE] KEYS ~nokey)").seldom().intact().unnested(),
    exact("(RESTORE|RESTORE|RESTORE-ASKING) <key:string> (0|<millis>) <payload> [REPLACE] [IDLETIME <index>|FREQ <-1..256>]").intact(),
    exact("RESTORE <key:string> (0|<unix-millis>) <payload> ABSTTL [REPLACE]").intact(),
    exact("RESTORE <key> (0|-1|x) (<payload>|<value>) [{REPLACE|ABSTTL|IDLETIME <index>|FREQ <index>|junk}3]")
        .seldom().intact(),
];

const COPY: &[u8] = b"restored";

/// That of a string.
pub fn payload(dice: &mut Dice) -> Vec<u8> {
    let string = values::named("value").expect("the name is known")(dice);
    DumpPayload::write(&mut Writer::new(true), keyspace::Value::String(&string))
}

fn restore(payload: &[u8]) -> Command {
    let mut command = Command::on_key("RESTORE key 0 payload REPLACE", COPY);
    command.args[3] = payload.to_vec();
    command
}

fn swap_payloads(pair: &mut Pair, exchange: &Exchange) -> Outcome {
    let (Some(ours), Some(theirs)) = (exchange.ours.as_bytes(), exchange.theirs.as_bytes()) else {
        return Ok(());
    };
    let here = pair.ask_ours(&restore(theirs))?;
    let there = pair.ask_theirs(&restore(ours))?;
    if here != Value::ok() || there != Value::ok() {
        return Err(Failure::differs(exchange.command.clone(), here, there));
    }
    let type_name = compare_copies(pair)?;

    // From the same bytes, both must choose the same encoding.
    for payload in [ours, theirs] {
        pair.check(restore(payload), Exact)?;
        if type_name != Value::simple("string") {
            pair.check(Command::on_key("OBJECT ENCODING key", COPY), Exact)?;
        }
    }
    pair.check(Command::on_key("DEL key", COPY), Exact)?;
    Ok(())
}

/// Returns their type.
fn compare_copies(pair: &mut Pair) -> Outcome<Value> {
    compare_key(pair, COPY, &READERS.iter().collect::<Vec<_>>())?;
    let type_name = pair.ask_theirs(&Command::on_key("TYPE key", COPY))?;
    if type_name == Value::simple("stream") {
        let report = Command::on_key("XINFO STREAM key FULL COUNT 0", COPY);
        pair.check(report, Reduced(without_clock))?;
    } else if type_name == Value::simple("hash") {
        let fields = pair.ask_theirs(&Command::on_key("HKEYS key", COPY))?;
        let fields = fields.as_items().unwrap_or_default();
        let line = format!("HPEXPIRETIME key FIELDS {}", fields.len());
        let mut deadlines = Command::on_key(&line, COPY);
        let names = fields.iter().filter_map(Value::as_bytes);
        deadlines.args.extend(names.map(<[u8]>::to_vec));
        pair.check(deadlines, NEAR_MILLIS)?;
    }
    Ok(type_name)
}

//! Stream commands and consumer groups. IDs owe nothing to the clock, and no idle time that is asked
//! for is near one that an entry can have.

use support::Value;

use crate::differential::compare::Compare::{Reduced, Shape, Type};
use crate::differential::template::{Family, Template, compared, exact};

pub const FAMILY: Family = Family {
    name: "stream",
    templates: TEMPLATES,
};

#[rustfmt::skip]
const TEMPLATES: &[Template] = &[
    exact("XADD <key:stream> [NOMKSTREAM] <new-stream-id> {<member> <value>}").often(),
    exact("XADD <key:stream> <new-stream-id> name <member>").often(),
    exact("XADD <key:stream> <new-stream-id> name <word> ;
           {XADD <same-key> <new-stream-id> name <member> ;}400 XLEN <same-key>").seldom(),
    exact("XADD <key:stream> [KEEPREF|DELREF|ACKED] (MAXLEN [=|~] <0..600>|MINID [=|~] <stream-id>)
           [LIMIT <0..300>] <new-stream-id> <member> <value>"),
    exact("XADD <key:stream> {MAXLEN <index>|LIMIT <index>|ACKED|NOMKSTREAM|IDMPAUTO <word>}3
           <new-stream-id> a b").seldom(),
    // IDs from the clock differ between the servers, so such a stream is not kept.
    compared(Shape, "XADD <key:stream> * {<member> <value>} ; DEL <same-key>").rarely(),
    compared(Shape, "DEL <key:stream> ; {XADD <same-key> (IDMP p <word>|IDMPAUTO <word>) * a <word> ;}20
                     XRANGE <same-key> - + ; DEL <same-key>").rarely(),
    exact("XSETID <key:stream> <stream-id> [ENTRIESADDED (<index>|<0..2000>)] [MAXDELETEDID <stream-id>]")
        .seldom(),
    exact("XCFGSET <key:stream> {IDMP-DURATION (<1000..90000>|0)|IDMP-MAXSIZE <index>}2").seldom(),
    // Redis soon forgets a record whose entry has an ID from long ago, so the stream is not kept.
    exact("XADD <key:stream> 1 a b ; XIDMPRECORD <same-key> p (<word>|'') (1|<stream-id>) ;
           DEL <same-key>").seldom(),
    exact("CONFIG SET stream-node-max-entries (100|100|0|1|7) stream-node-max-bytes (4096|4096|0|200)")
        .rarely().intact().unnested(),

    exact("XLEN <key:stream>"),
    exact("XRANGE <key:stream> (-|<stream-bound>) (+|<stream-bound>) [COUNT <index>]").often(),
    exact("XREVRANGE <key:stream> (+|<stream-bound>) (-|<stream-bound>) [COUNT <index>]"),
    exact("XREAD [COUNT <index>] STREAMS {<key:stream>}3 ={<stream-id>|<stream-id>|0|$|+}"),
    exact("XREAD {COUNT <index>|NOACK|CLAIM 0|GROUP g c}2 STREAMS <key:stream> (0|>)").seldom(),

    exact("XDEL <key:stream> {<stream-id>}"),
    exact("XDELEX <key:stream> [KEEPREF|DELREF|ACKED] IDS #{<stream-id>}"),
    exact("XDELEX <key:stream> {ACKED|DELREF|IDS <index> <stream-id>|IDS 1 <stream-id>}3").seldom(),
    exact("XTRIM <key:stream> (MAXLEN [=|~] (<index>|<0..600>)|MINID [=|~] <stream-id>) [LIMIT <0..300>]
           [KEEPREF|DELREF|ACKED]"),

    exact("XGROUP CREATE <key:stream> (g|h) (0|$|<stream-id>) [MKSTREAM] [ENTRIESREAD <index>]"),
    exact("XGROUP SETID <key:stream> (g|h) (0|$|<stream-id>) [ENTRIESREAD <index>]").seldom(),
    exact("XGROUP DESTROY <key:stream> (g|h)").seldom(),
    exact("XGROUP (CREATECONSUMER|DELCONSUMER) <key:stream> (g|h) <word>"),
    exact("XREADGROUP GROUP (g|h) <word> [COUNT <index>] [NOACK] STREAMS <key:stream> >").often(),
    exact("XREADGROUP GROUP (g|h) <word> [COUNT <1..9>] STREAMS {<key:stream>}2 ={>|0|<stream-id>}"),
    compared(Reduced(without_clock), "XREADGROUP GROUP (g|h) <word> [COUNT <1..9>] CLAIM (0|50000000) [NOACK]
                                      STREAMS <key:stream> >"),
    exact("XACK <key:stream> (g|h) {<stream-id>}").often(),
    exact("XACKDEL <key:stream> (g|h) [KEEPREF|DELREF|ACKED] IDS #{<stream-id>}"),
    exact("XNACK <key:stream> (g|h) (SILENT|FAIL|FATAL) [FORCE] IDS #{<stream-id>} [RETRYCOUNT <index>]"),
    exact("XNACK <key:stream> g FAIL {FORCE|RETRYCOUNT|IDS <index> <stream-id>|IDS 1 <stream-id>}3").seldom(),
    exact("XCLAIM <key:stream> (g|h) <word> (0|-1|50000000) {<stream-id>} [TIME <-1..99>|IDLE (0|-5)]
           [RETRYCOUNT <-2..9>] [FORCE] [JUSTID] [LASTID <stream-id>]").often().intact(),
    exact("XCLAIM <key:stream> g <word> (0|x) <stream-id> {IDLE x|TIME|RETRYCOUNT x|LASTID|FORCE}2")
        .seldom().refused(),
    // Redis allocates for the whole count in advance, so a huge one fails there alone.
    exact("XAUTOCLAIM <key:stream> (g|h) <word> (0|50000000) (-|<stream-bound>)
           [COUNT (<-1..9>|9223372036854775807)] [JUSTID]"),

    // Few entries, so that commands keep meeting the same pending ones.
    compared(Reduced(without_clock),
        "DEL <key:stream> ; XGROUP CREATE <same-key> g 0 MKSTREAM ; XGROUP CREATE <same-key> h 9 ;
         {XADD <same-key> 0-* a b ;}9 XREADGROUP GROUP g a COUNT <1..6> STREAMS <same-key> > ;
         {(XCLAIM <same-key> (g|h) <word> (0|50000000) {0-1|0-2|0-3|0-4} [TIME <0..2>] [FORCE] [JUSTID]
          |XACKDEL <same-key> g [DELREF|ACKED] IDS #{0-2|0-3|0-5}|XDELEX <same-key> DELREF IDS 1 0-4
          |XTRIM <same-key> MAXLEN <2..6> (DELREF|ACKED)|XREADGROUP GROUP g a STREAMS <same-key> (0|>)
          |XSETID <same-key> 9 ENTRIESADDED <0..9>|XAUTOCLAIM <same-key> g b 0 - COUNT 2) ;}6
         XINFO STREAM <same-key> FULL").seldom(),
    compared(Reduced(without_clock),
        "DEL <key:stream> ; XGROUP CREATE <same-key> g 0 MKSTREAM ; {XADD <same-key> 0-* a b ;}9
         {(XNACK <same-key> g (SILENT|FAIL|FATAL) IDS #{0-1|0-2|0-3|0-4} [FORCE]
          |XREADGROUP GROUP g <word> COUNT <1..3> [CLAIM 50000000] STREAMS <same-key> >
          |XAUTOCLAIM <same-key> g b 50000000 - COUNT 2|XACK <same-key> g 0-1|XDEL <same-key> 0-2) ;}8
         XINFO STREAM <same-key> FULL").seldom(),

    compared(Type, "(XGROUP|XINFO) HELP").rarely(),
    exact("XPENDING <key:stream> (g|h)"),
    compared(Reduced(without_clock), "XPENDING <key:stream> (g|h) [IDLE (0|50000000)] (-|<stream-bound>)
                                      (+|<stream-bound>) <index> [<word>]"),
    exact("XINFO GROUPS <key:stream>").often(),
    compared(Reduced(without_clock), "XINFO CONSUMERS <key:stream> (g|h)"),
    compared(Reduced(without_clock), "XINFO STREAM <key:stream> [FULL [COUNT <index>]]"),
];

/// Blanks out times, and the size of a radix tree that only Redis has.
pub fn without_clock(reply: &Value) -> Value {
    const BLANK: Value = Value::Null;
    const RECENT_TIME: i64 = 1_000_000_000_000;
    const FAR_TIME: i64 = 10 * RECENT_TIME;

    let mut items: Vec<Value> = match reply {
        Value::Int(RECENT_TIME..FAR_TIME) => return BLANK,
        Value::Array(items) => items.iter().map(without_clock).collect(),
        Value::Map(pairs) => {
            let flat = pairs.iter().flat_map(|(name, value)| [name, value]);
            flat.map(without_clock).collect()
        }
        _ => return reply.clone(),
    };
    // A pending or claimed entry ends with its idle time and its number of deliveries.
    if let [Value::Bulk(_), _, idle, Value::Int(_)] = &mut items[..] {
        *idle = BLANK;
    }
    for at in 1..items.len() {
        let name = items[at - 1].as_str();
        if matches!(
            name,
            Some("idle" | "inactive" | "radix-tree-keys" | "radix-tree-nodes")
        ) && matches!(items[at], Value::Int(0..))
        {
            items[at] = BLANK;
        }
    }
    match reply {
        Value::Map(_) => Value::Map(vec![(BLANK, Value::Array(items))]),
        _ => Value::Array(items),
    }
}

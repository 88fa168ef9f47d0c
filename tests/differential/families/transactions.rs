//! MULTI and WATCH, around the commands of whatever other families the run has.

use crate::differential::template::{Family, Template, exact};

pub const FAMILY: Family = Family {
    name: "transactions",
    templates: TEMPLATES,
};

#[rustfmt::skip]
const TEMPLATES: &[Template] = &[
    exact("MULTI ; {<other> ;} EXEC").often().unnested(),
    exact("MULTI ; {<other> ;}30 (EXEC|EXEC|DISCARD)").seldom().unnested(),
    exact("MULTI ; {(<other>|SELECT <db>|MSET {<key:string> <word>}|MGET {<key>}|DEL {<key>}
           |EXISTS {<key>}|INCR <key>) ;} EXEC").often().unnested(),
    exact("MULTI ; {(INCR <key:counter>|PING|MULTI|UNWATCH|WATCH <key>|NOSUCH|GET|EXEC x|DISCARD x
           |OBJECT NOSUCH|CONFIG|MSET <key:string> a b|RESET|HELLO 4) ;} (EXEC|DISCARD)").unnested(),
    exact("MULTI ; EXEC").rarely().unnested(),
    exact("(EXEC|DISCARD)").rarely().unnested().refused(),

    // So many keys are watched that the next command often uses one, whether or not it changes it.
    exact("WATCH {<key>}150 ; <other> ; MULTI ; PING ; EXEC").often().unnested(),
    exact("WATCH <key> ; {(SELECT <db>|WATCH <same-key>|MOVE <same-key> <db>|UNWATCH|PERSIST <same-key>
           |COPY <same-key> <same-key> DB <db>|SWAPDB 0 1|MULTI ; DISCARD|EXEC) ;}3
           MULTI ; <other> ; EXEC").unnested(),
    exact("WATCH <key> ; (FLUSHDB|FLUSHALL) [ASYNC] ; MULTI ; EXEC").rarely().unnested(),
    // These last until some later transaction.
    exact("WATCH {<key>}").seldom(),
    exact("UNWATCH").seldom(),
];

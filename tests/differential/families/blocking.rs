//! Blocking commands: those that find data, those that time out at once, and those that another
//! client serves. Waiters have keys of their own, which are missing to begin with.

use crate::differential::template::{Family, Template, exact};

pub const FAMILY: Family = Family {
    name: "blocking",
    templates: TEMPLATES,
};

#[rustfmt::skip]
const TEMPLATES: &[Template] = &[
    exact("(BLPOP|BRPOP) {<key:list>} <timeout>"),
    exact("BLMPOP <timeout> #{<key:list>} (LEFT|RIGHT) [COUNT <index>]"),
    exact("BLMOVE <key:list> (<key:list>|<same-key>) (LEFT|RIGHT) (LEFT|RIGHT) <timeout>").seldom(),
    exact("BRPOPLPUSH <key:list> <key:list> <timeout>").seldom(),
    exact("RPUSH <key:list> {<member>} ; (BLPOP <same-key> [<key>] 0|BLMPOP 0 1 <same-key> RIGHT
           |BLMOVE <same-key> <key:list> LEFT RIGHT 0|BRPOPLPUSH <same-key> <same-key> 100)"),
    exact("(BZPOPMIN|BZPOPMAX) {<key:zset>} <timeout>"),
    exact("BZMPOP <timeout> #{<key:zset>} (MIN|MAX) [COUNT <index>]"),
    exact("ZADD <key:zset> {<-5..5> <member>} ; (BZPOPMIN <same-key> 0|BZMPOP 0 1 <same-key> MAX)"),
    exact("(BLMPOP|BZMPOP) <timeout> <index> {<key>} [LEFT|MIN]").seldom().refused(),
    exact("XREAD [COUNT <index>] BLOCK (1|1|-1|x|0.5|9223372036854775807 BLOCK x)
           STREAMS {<key:stream>}2 ={<stream-id>|0|$|+}").seldom(),
    exact("XREADGROUP GROUP (g|h) <word> BLOCK 1 [NOACK] STREAMS <key:stream> (>|>|0)").seldom(),
    exact("MULTI ; (BLPOP {<key:list>} 0|BRPOPLPUSH <key:list> <key:list> 0|BZPOPMAX {<key:zset>} 0
           |BLMPOP 0 #{<key:list>} LEFT|BZMPOP 0 #{<key:zset>} MIN|BLMOVE <key:list> <key> LEFT LEFT 0
           |XREAD BLOCK 0 STREAMS <key:stream> $|XREADGROUP GROUP g a BLOCK 0 STREAMS <key:stream> >) ;
           EXEC").unnested(),
    exact("CLIENT UNBLOCK (999999999|0|x) [TIMEOUT|ERROR|OTHER]").seldom(),

    // Targets are deleted first: Redis lets waiters sleep on when a store replaces another type.
    exact("SELECT 0 ; DEL w1 w2 w3 ;
           {& ((BLPOP|BRPOP) {w1|w2|w3}3 0|BLMPOP 0 #{w1|w2|w3}3 LEFT COUNT <1..3>
              |BLMOVE (w1|w2) (w1|w2|w3) LEFT RIGHT 0|BRPOPLPUSH (w1|w3) w2 0
              |(BZPOPMIN|BZPOPMAX) {w1|w2}2 0|BZMPOP 0 #{w2|w3}2 MIN COUNT 2) ;}4
           {(RPUSH (w1|w2|w3) {<word>}|ZADD (w1|w2|w3) {<0..9> <word>}|SET w3 a|DEL (w1|w2|w3)
            |LMOVE w3 w1 LEFT LEFT|DEL w4 ; RPUSH w4 a b ; (RENAME w4 w1|COPY w4 w2)
            |DEL w1 w4 ; RPUSH w4 a b ; SORT w4 ALPHA STORE w1
            |SELECT 1 ; DEL w1 ; RPUSH w1 a ; MOVE w1 0 ; SELECT 0
            |DEL w1 w2 w4 ; ZADD w4 1 a 2 b ; (ZUNIONSTORE w2 1 w4|ZRANGESTORE w1 w4 0 -1)
            |MULTI ; {(RPUSH (w1|w2|w3) <word>|LPOP (w1|w2)|DEL w1|ZADD w2 1 a) ;} EXEC) ;}4
           EXISTS w1 w2 w3").with_waiters(),
    exact("SELECT 0 ; DEL w5 w6 ; XGROUP CREATE w5 g 0 MKSTREAM ; [XGROUP CREATE w6 g 0 MKSTREAM ;]
           {& (XREAD [COUNT 1] BLOCK 0 STREAMS (w5 ($|0|+|1-1)|w6 w5 $ $)
              |XREADGROUP GROUP g <word> [COUNT 1] [NOACK] BLOCK 0 STREAMS (w5 >|w5 w6 > >)) ;}3
           {(XADD (w5|w6) 1-* a <word>|XADD w5 MAXLEN 0 2-* a b|DEL (w5|w6)|SET w6 a|RENAME w6 w5
            |XGROUP DESTROY w5 g|XGROUP DELCONSUMER w5 g a|XGROUP SETID w5 g 0
            |MULTI ; {(XADD (w5|w6) 1-* a b|XDEL w5 1-0|DEL w6) ;} EXEC) ;}4
           XINFO GROUPS w5 ; XPENDING w5 g").with_waiters(),
];

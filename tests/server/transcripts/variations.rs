//! The pitfalls again, in the other commands that could have them. The replies are Redis 8.8's.

use super::replay;

#[test]
fn every_multi_key_command_takes_a_key_twice() {
    replay(
        r#"
        SADD s a => :1
        SINTER s s => ["a"]
        SUNION s s => ["a"]
        SDIFF s s => []
        SINTERCARD 2 s s => :1
        ZADD z 1 a 2 b => :2
        ZUNION 2 z z WITHSCORES => ["a", "2", "b", "4"]
        ZINTER 2 z z WEIGHTS 1 2 WITHSCORES => ["a", "3", "b", "6"]
        ZDIFF 2 z z => []
        ZUNIONSTORE z 2 z z => :2
        ZRANGESTORE z z 0 -1 => :2
        ZMPOP 2 z z MIN => ["z", [["a", "2"]]]
        BZPOPMAX z z 0 => ["z", "b", "4"]
        RPUSH l a b c => :3
        LMPOP 2 l l LEFT => ["l", ["a"]]
        BLPOP l l 0 => ["l", "b"]
        BLMPOP 0 2 l l LEFT COUNT 5 => ["l", ["c"]]
        BLPOP l l 0.001 => *-1
        XADD x 1-1 f v => "1-1"
        XREAD STREAMS x x 0 0 => [["x", [["1-1", ["f", "v"]]]], ["x", [["1-1", ["f", "v"]]]]]
        XGROUP CREATE x g 0 => +OK
        XREADGROUP GROUP g c STREAMS x x > > => [["x", [["1-1", ["f", "v"]]]]]
        MSETEX 2 t 1 t ab => :1
        LCS t t => "ab"
        BITOP XOR t t t => :2
        BITCOUNT t => :0
        PFADD p a => :1
        PFMERGE p p p => +OK
        PFCOUNT p p => :1
        RENAME t t => +OK
        RENAMENX t t => :0
        COPY t t => -ERR source and destination objects are the same
        WATCH t t => +OK
        UNLINK t t => :1
        MULTI => +OK
        EXEC => *-1
        "#,
    );
}

#[test]
fn blocking_commands_refuse_without_loss() {
    replay(
        r#"
        RPUSH l a => :1
        ZADD z 1 a => :1
        SET t x => +OK
        BLPOP none t l 0 => -WRONGTYPE...
        BRPOP l -1 => -ERR timeout is negative
        BLPOP l x => -ERR timeout is not a float or out of range
        BLPOP l 1e30 => -ERR timeout is out of range
        BLMPOP 0 0 l LEFT => -ERR numkeys should be greater than 0
        BLMPOP 0 2 l LEFT => -ERR syntax error
        BLMPOP 0 1 l LEFT COUNT 0 => -ERR count should be greater than 0
        BLMPOP 0 9223372036854775807 l LEFT => -ERR syntax error
        BLMOVE l l UP LEFT 0 => -ERR syntax error
        BRPOPLPUSH l t 0 => -WRONGTYPE...
        BRPOPLPUSH none t 0.001 => *-1
        BZPOPMIN t z 0 => -WRONGTYPE...
        BZMPOP 0 -9223372036854775808 z MIN => -ERR numkeys should be greater than 0
        BZMPOP 0 1 z MIN COUNT -9223372036854775808 => -ERR count should be greater than 0
        XREAD BLOCK -1 STREAMS none $ => -ERR timeout is negative
        XREAD BLOCK 0 STREAMS t $ => -WRONGTYPE...
        XREADGROUP GROUP g c BLOCK 0 STREAMS none >
            => -NOGROUP No such key 'none' or consumer group 'g' in XREADGROUP with GROUP option
        BLMOVE none target LEFT LEFT 0.001 => *-1
        DBSIZE => :3
        PEXPIREAT l 4102444800000 => :1
        BLMOVE l l LEFT RIGHT 0 => "a"
        BRPOPLPUSH l l 0 => "a"
        PEXPIRETIME l => :4102444800000
        BLMPOP 0 1 l LEFT COUNT 9223372036854775807 => ["l", ["a"]]
        BZMPOP 0 1 z MAX COUNT 9223372036854775807 => ["z", [["a", "1"]]]
        DBSIZE => :1
        "#,
    );
}

#[test]
fn no_blocking_command_blocks_inside_multi() {
    replay(
        r#"
        XGROUP CREATE x g $ MKSTREAM => +OK
        MULTI => +OK
        BRPOP none 0 => +QUEUED
        BRPOPLPUSH none other 0 => +QUEUED
        BZPOPMAX none 0 => +QUEUED
        BZMPOP 0 1 none MIN => +QUEUED
        XREADGROUP GROUP g c BLOCK 0 STREAMS x > => +QUEUED
        EXEC => [*-1, $-1, *-1, *-1, *-1]
        "#,
    );
}

#[test]
fn every_past_deadline_deletes() {
    replay(
        r#"
        MSET a 1 b 2 c 3 d 4 => +OK
        GETEX a PXAT 1 => "1"
        EXPIRE b -1 XX => :0
        EXPIRE b -1 NX => :1
        PEXPIREAT c 1 GT => :0
        PEXPIREAT c 1 LT => :1
        MSETEX 1 d 5 NX PXAT 1 => :0
        GET d => "4"
        MSETEX 1 d 5 XX PXAT 1 => :1
        EXISTS a b c d => :0
        HSET h f 1 g 2 => :2
        HSETEX h FNX PXAT 1 FIELDS 1 f 3 => :0
        HGETEX h PXAT 1 FIELDS 1 f => ["1"]
        HSETEX h FXX PXAT 1 FIELDS 1 g 3 => :1
        HSETEX none PXAT 1 FIELDS 1 f 1 => :1
        EXISTS h none => :0
        "#,
    );
}

#[test]
fn deadlines_move_with_their_keys() {
    replay(
        r#"
        SET a v PXAT 4102444800000 => +OK
        RENAMENX a b => :1
        MOVE b 1 => :1
        SELECT 1 => +OK
        COPY b c DB 0 => :1
        SET plain v => +OK
        COPY plain b REPLACE => :1
        PEXPIRETIME b => :-1
        SELECT 0 => +OK
        PEXPIRETIME c => :4102444800000
        HSETEX h PXAT 4102444800000 FIELDS 1 f v => :1
        COPY h i => :1
        MOVE i 1 => :1
        SWAPDB 0 1 => +OK
        HPEXPIRETIME i FIELDS 1 f => [:4102444800000]
        "#,
    );
}

#[test]
fn keys_and_groups_may_be_named_like_keywords() {
    replay(
        r#"
        XADD STREAMS 1-1 f v => "1-1"
        XADD BLOCK 1-1 f w => "1-1"
        XREAD STREAMS STREAMS BLOCK 0 0
            => [["STREAMS", [["1-1", ["f", "v"]]]], ["BLOCK", [["1-1", ["f", "w"]]]]]
        XGROUP CREATE BLOCK BLOCK 0 => +OK
        XREADGROUP GROUP BLOCK COUNT BLOCK 0 STREAMS BLOCK > => [["BLOCK", [["1-1", ["f", "w"]]]]]
        RPUSH LEFT a b => :2
        BLMPOP 0 1 LEFT LEFT => ["LEFT", ["a"]]
        RPUSH STORE 2 1 => :2
        SORT STORE STORE LIMIT => :2
        SORT LIMIT BY STORE => ["1", "2"]
        ZADD WEIGHTS 1 a => :1
        ZUNION 1 WEIGHTS WEIGHTS 2 WITHSCORES => ["a", "2"]
        GEOADD g 13 38 STORE => :1
        GEORADIUSBYMEMBER g STORE 1 km => ["STORE"]
        HSET FIELDS FIELDS v => :1
        HGETDEL FIELDS FIELDS 1 FIELDS => ["v"]
        "#,
    );
}

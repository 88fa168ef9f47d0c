//! Sequences of kinds that are easy to get wrong, with the replies of Redis 8.8.

use super::replay;

#[test]
fn a_key_may_be_named_twice() {
    replay(
        r#"
        SET a 1 => +OK
        SET b 2 => +OK
        MGET a b a none a => ["1", "2", "1", $-1, "1"]
        EXISTS a a b => :3
        TOUCH a a => :2
        MSET c 1 d 2 c 3 => +OK
        GET c => "3"
        DEL c c d => :2
        DEL a b c d none => :2
        "#,
    );
}

#[test]
fn msetnx_sets_all_or_nothing() {
    replay(
        r#"
        MSETNX a 1 a 2 => :1
        GET a => "2"
        MSETNX b 1 c 1 d 1 e 1 f 1 a 9 => :0
        EXISTS b c d e f => :0
        GET a => "2"
        DEL a b c d e f => :1
        "#,
    );
}

#[test]
fn rename_and_copy_carry_the_deadline() {
    replay(
        r#"
        SET a v PXAT 4102444800000 => +OK
        RENAME a b => +OK
        PEXPIRETIME b => :4102444800000
        RPUSH c x y => :2
        RENAME c b => +OK
        PEXPIRETIME b => :-1
        TYPE b => +list
        PEXPIREAT b 4102444900000 => :1
        COPY b d => :1
        PEXPIRETIME d => :4102444900000
        RPUSH d z => :3
        LRANGE b 0 -1 => ["x", "y"]
        DEL a b c d => :2
        "#,
    );
}

#[test]
fn store_overwrite_clears_old_ttl() {
    replay(
        r#"
        SADD s a => :1
        ZADD z 1 a => :1
        RPUSH l 2 1 => :2
        SET str ab => +OK
        SET d1 x PXAT 4102444800000 => +OK
        SET d2 x PXAT 4102444800000 => +OK
        SET d3 x PXAT 4102444800000 => +OK
        SET d4 x PXAT 4102444800000 => +OK
        SUNIONSTORE d1 s => :1
        ZUNIONSTORE d2 1 z => :1
        SORT l STORE d3 => :2
        BITOP OR d4 str => :2
        PEXPIRETIME d1 => :-1
        PEXPIRETIME d2 => :-1
        PEXPIRETIME d3 => :-1
        PEXPIRETIME d4 => :-1
        DEL d1 d2 d3 d4 l s str z => :8
        "#,
    );
}

#[test]
fn failed_store_keeps_target() {
    replay(
        r#"
        SADD d keep => :1
        SET str x => +OK
        SINTERSTORE d none str => -WRONGTYPE...
        SUNIONSTORE d none str => -WRONGTYPE...
        SDIFFSTORE d none str => -WRONGTYPE...
        ZUNIONSTORE d 2 none str => -WRONGTYPE...
        SMEMBERS d => ["keep"]
        SADD d more => :1
        DEL d none str => :2
        "#,
    );
}

#[test]
fn a_move_to_the_wrong_type_keeps_the_source() {
    replay(
        r#"
        RPUSH l a b => :2
        SADD s m => :1
        SET str x => +OK
        LMOVE l str LEFT RIGHT => -WRONGTYPE...
        BLMOVE l str LEFT RIGHT 0 => -WRONGTYPE...
        SMOVE s str m => -WRONGTYPE...
        LRANGE l 0 -1 => ["a", "b"]
        SMEMBERS s => ["m"]
        LMOVE none str LEFT RIGHT => $-1
        RPUSH one x => :1
        PEXPIREAT one 4102444800000 => :1
        LMOVE one one LEFT RIGHT => "x"
        PEXPIRETIME one => :4102444800000
        SMOVE s s m => :1
        SCARD s => :1
        DEL l none one s str => :4
        "#,
    );
}

#[test]
fn a_wrong_number_of_keys_is_refused() {
    replay(
        r#"
        SINTERCARD 0 a => -ERR numkeys should be greater than 0
        SINTERCARD 2 a => -ERR Number of keys can't be greater than number of args
        ZUNION 0 a => -ERR at least 1 input key is needed for 'zunion' command
        ZUNIONSTORE d 0 a => -ERR at least 1 input key is needed for 'zunionstore' command
        ZINTERCARD 0 a => -ERR at least 1 input key is needed for 'zintercard' command
        LMPOP 0 a LEFT => -ERR numkeys should be greater than 0
        ZMPOP -1 a MIN => -ERR numkeys should be greater than 0
        PING => +PONG
        DEL a d => :0
        "#,
    );
}

#[test]
fn set_with_past_expiry_honours_nx_xx_get() {
    replay(
        r#"
        SET a old => +OK
        SET a new NX PXAT 1 => $-1
        GET a => "old"
        SET b new XX PXAT 1 => $-1
        SET a new GET PXAT 1 => "old"
        EXISTS a => :0
        RPUSH l x => :1
        SET l v GET => -WRONGTYPE...
        TYPE l => +list
        DEL a b l => :1
        "#,
    );
}

#[test]
fn failed_write_leaves_no_empty_key() {
    replay(
        r#"
        HINCRBYFLOAT h f inf => -ERR value is NaN or Infinity
        HINCRBYFLOAT h f nan => -ERR value is not a valid float
        XADD x 0-0 f v => -ERR The ID specified in XADD must be greater than 0-0
        XGROUP CREATE x g bad-id MKSTREAM
            => -ERR Invalid stream ID specified as stream command argument
        XGROUP CREATE x g 0
            => -ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use the MKSTREAM option to create an empty stream automatically.
        ZADD z XX 1 m => :0
        ZADD z 1 a nan b => -ERR value is not a valid float
        SETRANGE s 10 '' => :0
        LINSERT l BEFORE a b => :0
        EXISTS h x z s l => :0
        DEL h l s x z => :0
        "#,
    );
}

#[test]
fn last_hash_field_expired_removes_key() {
    replay(
        r#"
        HSET h a 1 b x\x00y => :2
        HPEXPIREAT h 4102444800000 FIELDS 1 b => [:1]
        HGET h b => "x\x00y"
        RENAME h g => +OK
        HPEXPIRETIME g FIELDS 3 a b c => [:-1, :4102444800000, :-2]
        HPEXPIREAT g 1 FIELDS 2 a b => [:2, :2]
        EXISTS g => :0
        TYPE g => +none
        DEL g h => :0
        "#,
    );
}

#[test]
fn inverted_and_huge_zset_ranges() {
    replay(
        r#"
        ZADD z 1 a 2 b 3 c 4 mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm
            => :4
        ZCOUNT z 3 1 => :0
        ZCOUNT z 10 20 => :0
        ZCOUNT z (2 (2 => :0
        ZRANGE z 0 -1 LIMIT 0 1
            => -ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX
        ZRANGE z -inf +inf BYSCORE LIMIT -1 2 => []
        ZRANGE z -inf 3 BYSCORE LIMIT 1 -1 => ["b", "c"]
        ZRANGE z -9223372036854775808 1 => ["a", "b"]
        ZRANGE z 4294967296 4294967297 => []
        ZREMRANGEBYRANK z 5 2 => :0
        ZREMRANGEBYRANK z -100 9223372036854775807 => :4
        EXISTS z => :0
        DEL z => :0
        "#,
    );
}

#[test]
fn list_minimum_integer_arguments() {
    replay(
        r#"
        RPUSH l a b a => :3
        LPOS l a RANK -9223372036854775808
            => -ERR value is out of range, value must between -9223372036854775807 and 9223372036854775807
        LPOS l a RANK 0
            => -ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... or use negative to start from the end of the list
        LREM l -9223372036854775808 a
            => -ERR value is out of range, value must between -9223372036854775807 and 9223372036854775807
        LRANGE l 0 -100 => []
        LINDEX l -9223372036854775808 => $-1
        LREM l -2147483648 a => :2
        LTRIM l 0 -100 => +OK
        EXISTS l => :0
        DEL l => :0
        "#,
    );
}

#[test]
fn blocking_commands_inside_multi_do_not_block() {
    replay(
        r#"
        RPUSH c 3 => :1
        RPUSH b 2 => :1
        MULTI => +OK
        BLPOP n m 0 => +QUEUED
        BLMOVE n m LEFT LEFT 0 => +QUEUED
        BZPOPMIN n 0 => +QUEUED
        BLMPOP 0 1 n LEFT => +QUEUED
        XREAD BLOCK 0 STREAMS n $ => +QUEUED
        BLPOP n b c 0 => +QUEUED
        EXEC => [*-1, $-1, *-1, *-1, *-1, ["b", "2"]]
        DEL b c m n => :1
        "#,
    );
}

#[test]
fn watch_sees_emptying_write_but_not_no_op() {
    replay(
        r#"
        RPUSH l a => :1
        WATCH l => +OK
        LPOP l => "a"
        MULTI => +OK
        SET o 1 => +QUEUED
        EXEC => *-1
        SADD s a => :1
        WATCH s none => +OK
        SADD s a => :0
        SREM s zz => :0
        DEL none => :0
        MULTI => +OK
        SET o 2 => +QUEUED
        EXEC => [+OK]
        WATCH none => +OK
        SET none 1 => +OK
        DEL none => :1
        MULTI => +OK
        SET o 3 => +QUEUED
        EXEC => *-1
        GET o => "2"
        DEL l none o s => :2
        "#,
    );
}

#[test]
fn select_inside_multi_lasts() {
    replay(
        r#"
        MULTI => +OK
        SELECT 9 => +QUEUED
        SET a nine => +QUEUED
        EXEC => [+OK, +OK]
        GET a => "nine"
        MOVE a 0 => :1
        SELECT 0 => +OK
        GET a => "nine"
        DEL a => :1
        "#,
    );
}

#[test]
fn string_and_bit_ranges_on_empty_values() {
    replay(
        r#"
        SET e '' => +OK
        GETRANGE e -1 -1 => ""
        BITCOUNT e 0 -1 => :0
        BITPOS e 0 => :-1
        BITPOS none 0 => :0
        BITPOS none 1 => :-1
        BITPOS e 2 => -ERR The bit argument must be 1 or 0.
        SET s hello => +OK
        GETRANGE s -100 -50 => "h"
        GETRANGE s 3 1 => ""
        GETRANGE s 0 9223372036854775807 => "hello"
        BITCOUNT s -1 -2 => :0
        SETRANGE s 9223372036854775807 x
            => -ERR string exceeds maximum allowed size (proto-max-bulk-len)
        SETBIT s 4294967296 1 => -ERR bit offset is not an integer or out of range
        GET s => "hello"
        DEL e none s => :2
        "#,
    );
}

#[test]
fn stream_key_named_like_keyword_and_id_limits() {
    replay(
        r#"
        XADD x 1-1 f v => "1-1"
        XADD x 1-2 f w => "1-2"
        XGROUP CREATE x STREAMS 0 => +OK
        XREADGROUP GROUP STREAMS STREAMS COUNT 1 STREAMS x > => [["x", [["1-1", ["f", "v"]]]]]
        XRANGE x 1 1 => [["1-1", ["f", "v"]], ["1-2", ["f", "w"]]]
        XDEL x 9-9 1-1 => :1
        XREADGROUP GROUP STREAMS STREAMS STREAMS x 0 => [["x", [["1-1", *-1]]]]
        XADD x 18446744073709551615-18446744073709551615 f v
            => "18446744073709551615-18446744073709551615"
        XADD x * f v => -ERR The stream has exhausted the last possible ID, unable to add more items
        XTRIM x MAXLEN 0 => :2
        EXISTS x => :1
        DEL x => :1
        "#,
    );
}

#[test]
fn scan_edge_arguments_and_binary_members() {
    replay(
        r#"
        SSCAN none 5 => ["0", []]
        HSCAN none 0 => ["0", []]
        SADD s a\x00b => :1
        SSCAN s 0 MATCH => -ERR syntax error
        SSCAN s 0 COUNT => -ERR syntax error
        SSCAN s 0 COUNT 0 => -ERR syntax error
        SCAN 0 TYPE => -ERR syntax error
        SSCAN s 0 MATCH a?b => ["0", ["a\x00b"]]
        SPOP s => "a\x00b"
        EXISTS s => :0
        HSET h '' '' => :1
        HMGET h '' x '' => ["", $-1, ""]
        DEL h none s => :1
        "#,
    );
}

//! Bits and bit fields. Offsets are near the start or refused, so that no string grows huge.

use crate::differential::template::{Family, Template, exact};

pub const FAMILY: Family = Family {
    name: "bitmap",
    templates: TEMPLATES,
};

#[rustfmt::skip]
const TEMPLATES: &[Template] = &[
    exact("SET <key:bitmap> <value>"),
    exact("PEXPIREAT <key:bitmap> <unix-millis>").seldom(),
    exact("SETBIT <key:bitmap> (<0..70>|<0..70>|<0..9000>) (0|1)").often(),
    exact("SETBIT <key:bitmap> (<0..200000>|-1|4294967296|#1|1.0) (1|<index>)").seldom(),
    exact("GETBIT <key:bitmap> (<0..70>|<int>)"),
    exact("BITCOUNT <key:bitmap> [<index> <index> [BYTE|BIT]]").often(),
    exact("BITPOS <key:bitmap> (0|1) [<index> [<index> [BYTE|BIT]]]").often(),
    exact("(BITCOUNT|BITPOS) <key:bitmap> {<index>|0|1|BIT}").seldom(),
    exact("BITOP (AND|OR|XOR|DIFF|DIFF1|ANDOR|ONE) <key:bitmap> {<key:bitmap>}").often(),
    exact("BITOP NOT <key:bitmap> <key:bitmap> [<key:bitmap>]"),

    exact("BITFIELD <key:bitmap> {OVERFLOW (WRAP|SAT|FAIL)
           |GET (u1|i1|u7|i8|u31|i33|u63|i64) (<0..200>|#0|#3|<int>)
           |INCRBY (u1|i1|u7|i8|u31|i33|u63|i64) (<0..200>|#0|#3) <int>
           |SET (u1|u7|u31|u63|i64) (<0..200>|#0|#3) <int>}").often(),
    // Redis saturates to the wrong end when a narrow signed field is set to nearly -2^63.
    exact("BITFIELD <key:bitmap> OVERFLOW (WRAP|SAT|FAIL) SET (i1|i5|i9|i63) <0..200> <-300..300>"),
    exact("(BITFIELD|BITFIELD_RO) <key:bitmap>
           [{GET (u8|i16|u8|i16|u64|i0|i65|U8|u|'') (<0..70>|#1|#-1|#|4294967296)|SET u8 0 1|OVERFLOW SAT}]"),
];

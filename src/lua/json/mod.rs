//! The `cjson` library. Its settings last for one run, except those of a copy that `cjson.new` made.

mod decode;
mod encode;

use super::sandbox::Natives;
use super::stack::{Fault, Returned, Stack, StackSlot, Value};

/// Nesting is refused past this, whatever a script sets, since each level takes native stack.
const MAX_DEPTH: i32 = 1000;

#[derive(Clone, Copy)]
enum Setting {
    ConvertsSparse,
    SparseRatio,
    SparseSafe,
    EncodeDepth,
    DecodeDepth,
    Precision,
    KeepsBuffer,
    /// 2 is for `null`.
    EncodesInvalid,
    DecodesInvalid,
    MarksArrays,
}

/// One number for each [`Setting`].
#[derive(Clone, Copy)]
pub struct JsonSettings([i32; 10]);

impl Default for JsonSettings {
    fn default() -> Self {
        Self([0, 2, 10, MAX_DEPTH, MAX_DEPTH, 14, 1, 0, 1, 0])
    }
}

impl std::ops::Index<Setting> for JsonSettings {
    type Output = i32;

    fn index(&self, setting: Setting) -> &i32 {
        &self.0[setting as usize]
    }
}

/// The values that a setting takes.
#[derive(Clone, Copy)]
enum Takes {
    Flag,
    FlagOrNull,
    Integer(i32, i32),
}

const COUNT: Takes = Takes::Integer(0, i32::MAX);
const DEPTH: Takes = Takes::Integer(1, i32::MAX);

const FUNCTIONS: Natives = &[
    ("encode", encode::encode),
    ("decode", decode::decode),
    ("new", new),
    ("encode_sparse_array", |stack| {
        let sparse = [
            (Setting::ConvertsSparse, Takes::Flag),
            (Setting::SparseRatio, COUNT),
            (Setting::SparseSafe, COUNT),
        ];
        configure(stack, &sparse)
    }),
    ("encode_max_depth", |stack| {
        configure(stack, &[(Setting::EncodeDepth, DEPTH)])
    }),
    ("decode_max_depth", |stack| {
        configure(stack, &[(Setting::DecodeDepth, DEPTH)])
    }),
    ("encode_number_precision", |stack| {
        configure(stack, &[(Setting::Precision, Takes::Integer(1, 14))])
    }),
    ("encode_keep_buffer", |stack| {
        configure(stack, &[(Setting::KeepsBuffer, Takes::Flag)])
    }),
    ("encode_invalid_numbers", |stack| {
        configure(stack, &[(Setting::EncodesInvalid, Takes::FlagOrNull)])
    }),
    ("decode_invalid_numbers", |stack| {
        configure(stack, &[(Setting::DecodesInvalid, Takes::Flag)])
    }),
    ("decode_array_with_array_mt", |stack| {
        configure(stack, &[(Setting::MarksArrays, Takes::Flag)])
    }),
];

/// The characters that have a short escape, and the letter of each.
const ESCAPED: &[u8] = b"\"/\\\x08\x0c\n\r\t";
const ESCAPES: &[u8] = b"\"/\\bfnrt";

/// The field of a metatable that makes its table an array even when it is empty.
const ARRAY_MARK: &str = "__is_cjson_array";

/// `own` is a table for the settings of a copy.
pub fn push_library(stack: &mut Stack, own: Option<StackSlot>) -> StackSlot {
    let library = stack.push_library(FUNCTIONS, own);
    let constants = [
        ("null", Value::Null),
        ("_NAME", Value::String(b"cjson")),
        ("_VERSION", Value::String(b"2.1.0")),
    ];
    stack.add_constants(library, &constants);
    library
}

fn new(stack: &mut Stack) -> Returned {
    let own = stack.push_table();
    push_library(stack, Some(own));
    Ok(1)
}

/// The table of the running function's settings, if it has one.
fn own_table(stack: &mut Stack) -> Option<StackSlot> {
    Some(stack.push_captured()).filter(|&own| stack.value(own) == Value::Table)
}

fn settings(stack: &mut Stack) -> JsonSettings {
    let Some(own) = own_table(stack) else {
        return stack.run.json.get();
    };
    let mut settings = JsonSettings::default();
    for (index, setting) in (1..).zip(&mut settings.0) {
        let item = stack.get_item(own, index);
        if let Value::Number(number) = stack.value(item) {
            *setting = number as i32;
        }
    }
    settings
}

/// Changes the settings that there are arguments for, and returns them all.
fn configure(stack: &mut Stack, parameters: &[(Setting, Takes)]) -> Returned {
    if stack.arguments() as usize > parameters.len() {
        return Err(Fault::Argument(
            parameters.len() as StackSlot + 1,
            "found too many arguments".into(),
        ));
    }
    let mut settings = settings(stack);
    let own = own_table(stack);
    for (slot, &(setting, takes)) in (1..).zip(parameters) {
        if stack.has_argument(slot) {
            settings.0[setting as usize] = read_setting(stack, slot, takes)?;
        }
        match own {
            Some(own) => {
                stack.push(Value::Number(settings[setting].into()));
                stack.set_item(own, setting as usize + 1);
            }
            None => stack.run.json.set(settings),
        }
        stack.push(match (takes, settings[setting]) {
            (Takes::Integer(..), number) => Value::Number(number.into()),
            (_, 2) => Value::String(b"null"),
            (_, flag) => Value::Boolean(flag == 1),
        });
    }
    Ok(parameters.len())
}

fn read_setting(stack: &mut Stack, slot: StackSlot, takes: Takes) -> Result<i32, Fault> {
    match (takes, stack.value(slot)) {
        (Takes::Integer(low, high), _) => Some(stack.int_argument(slot)?)
            .filter(|number| (low..=high).contains(number))
            .ok_or_else(|| {
                Fault::Argument(1, format!("expected integer between {low} and {high}"))
            }),
        (_, Value::Boolean(flag)) => Ok(flag.into()),
        _ => match (takes, stack.string_argument(slot)?) {
            (_, b"off") => Ok(0),
            (_, b"on") => Ok(1),
            (Takes::FlagOrNull, b"null") => Ok(2),
            (_, other) => Err(Fault::Argument(
                slot,
                format!("invalid option '{}'", other.escape_ascii()),
            )),
        },
    }
}

fn expect_one_argument(stack: &Stack) -> Result<(), Fault> {
    match stack.arguments() {
        1 => Ok(()),
        _ => Err(Fault::Argument(1, "expected 1 argument".into())),
    }
}

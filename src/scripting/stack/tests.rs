//! The stack and the interpreter against plain trees, while garbage is collected, errors unwind and
//! memory runs out.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::scripting::interpreter::Interpreter;
use crate::scripting::run::Patience;
use crate::scripting::sandbox::Purpose;

const AMPLE_BYTES: usize = 64 << 20;

#[derive(Debug, PartialEq)]
enum Tree {
    Boolean(bool),
    Number(f64),
    String(Vec<u8>),
    Table(BTreeMap<Vec<u8>, Tree>),
}

impl Tree {
    fn random(depth: u8, rng: &mut Rng) -> Self {
        let text = |rng: &mut Rng| (0..rng.usize(..60)).map(|_| rng.u8(..)).collect();
        match rng.u8(..3 + 3 * depth) {
            0 => Self::Boolean(rng.bool()),
            1 => Self::Number(rng.f64()),
            2 => Self::String(text(rng)),
            _ => {
                let fields = (0..rng.u8(..6)).map(|_| (text(rng), Self::random(depth - 1, rng)));
                Self::Table(fields.collect())
            }
        }
    }

    fn push(&self, stack: &mut Stack) {
        match self {
            Self::Boolean(value) => stack.push(Value::Boolean(*value)),
            Self::Number(number) => stack.push(Value::Number(*number)),
            Self::String(text) => stack.push_string(text),
            Self::Table(fields) => {
                let table = stack.push_table(0, 0);
                for (key, value) in fields {
                    stack.push_string(key);
                    value.push(stack);
                    stack.set(table);
                }
            }
        }
    }

    fn read(stack: &mut Stack, slot: Slot) -> Result<Self, Fault> {
        Ok(match stack.value(slot) {
            Value::Boolean(value) => Self::Boolean(value),
            Value::Number(number) => Self::Number(number),
            Value::String(text) => Self::String(text.into()),
            _ => {
                let mut fields = BTreeMap::new();
                stack.all_pairs(slot, |stack, key, value| {
                    let key = stack.text(key).unwrap().to_vec();
                    Ok(fields.insert(key, Self::read(stack, value)?).is_none())
                })?;
                Self::Table(fields)
            }
        })
    }
}

fn run_with(memory_limit: usize) -> Run<'static> {
    Run::new(None, Patience::Endless, memory_limit)
}

/// Has Lua call a native function that copies a value and throws the copy, and gives what it caught.
fn relay(stack: &mut Stack, tree: &Tree) -> Result<Slot, Fault> {
    const SOURCE: &[u8] = b"local throw, value = ... return (select(2, pcall(throw, value)))";
    let throw_copy: Native = |stack| {
        let copy = Tree::read(stack, 1)?;
        copy.push(stack);
        Err(Fault::Thrown)
    };
    if !stack.compile(SOURCE, b"relay") {
        return Err(Fault::Thrown);
    }
    let function = stack.top();
    stack.push_closure(throw_copy, None);
    tree.push(stack);
    assert_eq!(stack.call(function), 1);
    Ok(function)
}

#[test]
fn kept_values_outlast_collections_errors_and_a_lack_of_memory() {
    let mut rng = Rng::with_seed(1);
    let mut interpreter = Interpreter::new(Purpose::Scripts, &run_with(AMPLE_BYTES));
    let (mut model, mut shortages) = (Vec::new(), 0);
    for _ in 0..300 {
        let (tree, ample) = (Tree::random(3, &mut rng), &run_with(AMPLE_BYTES));
        let tight = &run_with(interpreter.used_bytes() + rng.usize(1..6000));
        if let Err(failure) = interpreter.enter(tight, |stack, _| relay(stack, &tree)) {
            assert!(failure.text.starts_with(b"ERR not enough memory"));
            shortages += 1;
        }
        interpreter.tidy(tight);

        let kept = interpreter.enter(ample, |stack, _| {
            relay(stack, &tree).map(|copy| stack.keep(copy))
        });
        model.push((kept.ok().unwrap(), tree));
        let (kept, tree) = model.swap_remove(rng.usize(..model.len()));
        let read = interpreter.enter(ample, |stack, _| {
            let slot = stack.push_kept(&kept);
            Tree::read(stack, slot)
        });
        assert_eq!(read.ok().as_ref(), Some(&tree));
        match rng.u8(..8) {
            0 => model.push((kept, tree)),
            _ => interpreter.release(std::iter::once(kept)),
        }
    }
    assert!(shortages > 30, "{shortages}");
}

#[test]
fn an_endless_loop_is_stopped_by_the_hook_and_the_next_run_is_not() {
    let mut interpreter = Interpreter::new(Purpose::Scripts, &run_with(AMPLE_BYTES));
    let mut evaluate = |source: &[u8], patience| {
        let run = &Run::new(None, patience, AMPLE_BYTES);
        let outcome = interpreter.enter(run, |stack, _| {
            assert!(stack.compile(source, b"loop"));
            Ok(stack.call(stack.top()))
        });
        interpreter.tidy(run);
        outcome.map_err(|failure| failure.text)
    };
    let at_once = Patience::Limited(crate::stats::Stopwatch::start(), 0);
    assert_eq!(
        evaluate(b"local t while true do t = {t} end", at_once),
        Err(b"ERR FUNCTION LOAD timeout".into())
    );
    assert_eq!(
        evaluate(b"for _ = 1, 1e5 do end return 1, 2", Patience::Endless),
        Ok(2)
    );
}

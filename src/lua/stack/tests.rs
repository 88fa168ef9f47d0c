//! The stack and the interpreter against plain trees, while garbage is collected, errors are raised and
//! memory runs out.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::lua::interpreter::Interpreter;
use crate::lua::run::Timeout;
use crate::lua::sandbox::Purpose;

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
                let table = stack.push_table();
                for (key, value) in fields {
                    stack.push_string(key);
                    value.push(stack);
                    assert!(stack.set(table).is_ok());
                }
            }
        }
    }

    fn read(stack: &mut Stack, slot: StackSlot) -> Result<Self, Fault> {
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
    Run::new(None, Timeout::Endless, memory_limit)
}

/// Has Lua call a native function that copies a value and throws the copy, and gives what it caught.
fn relay(stack: &mut Stack, tree: &Tree) -> Result<StackSlot, Fault> {
    const SOURCE: &[u8] = b"local throw, value = ... return (select(2, pcall(throw, value)))";
    let throw_copy: Native = |stack| {
        let copy = Tree::read(stack, 1)?;
        copy.push(stack);
        Err(Fault::Thrown)
    };
    if !stack.compile(SOURCE, c"relay") {
        return Err(Fault::Thrown);
    }
    let function = stack.top();
    stack.push_closure(throw_copy, None);
    tree.push(stack);
    match stack.try_call(function, None) {
        true => Ok(function),
        false => Err(Fault::Thrown),
    }
}

#[test]
fn kept_values_outlast_collections_errors_and_a_lack_of_memory() {
    let mut rng = Rng::with_seed(1);
    let mut interpreter = Interpreter::new(Purpose::Scripts);
    let mut model = Vec::new();
    let mut shortages = 0;
    for _ in 0..300 {
        let tree = Tree::random(3, &mut rng);
        let ample = &run_with(AMPLE_BYTES);
        interpreter.collect();
        let tight = &run_with(interpreter.used_bytes() + rng.usize(1..6000));
        if let Err(failure) = interpreter.enter(tight, |stack, _| relay(stack, &tree)) {
            assert!(failure.text.starts_with(b"ERR not enough memory"));
            shortages += 1;
        }
        interpreter.maintain();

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

fn evaluate(
    interpreter: &mut Interpreter,
    run: &Run,
    source: &str,
    native: Native,
) -> Result<Tree, String> {
    let outcome = interpreter.enter(run, |stack, _| {
        assert!(stack.compile(source.as_bytes(), c"=test"));
        stack.push_closure(native, None);
        match stack.try_call(1, None) {
            true => Tree::read(stack, 1),
            false => Err(Fault::Thrown),
        }
    });
    interpreter.maintain();
    outcome.map_err(|failure| String::from_utf8(failure.text).unwrap())
}

#[test]
fn an_endless_loop_is_stopped_and_the_next_run_is_not() {
    let interpreter = &mut Interpreter::new(Purpose::Scripts);
    let at_once = Timeout::Limited(crate::stats::Stopwatch::start(), 0);
    let hasty = Run::new(None, at_once, AMPLE_BYTES);
    let patient = run_with(AMPLE_BYTES);
    assert_eq!(
        evaluate(interpreter, &hasty, "while true do end", |_| Ok(0)),
        Err("ERR FUNCTION LOAD timeout".into())
    );
    let finite = "for _ = 1, 1e5 do end return 2";
    assert_eq!(
        evaluate(interpreter, &patient, finite, |_| Ok(0)),
        Ok(Tree::Number(2.0))
    );
}

/// Only an argument is sure to keep its slot, so only its text may be borrowed for the whole call.
#[test]
fn a_key_that_is_being_visited_cannot_be_borrowed_as_an_argument() {
    let count_borrowed: Native = |stack| {
        let mut borrowed = 0.0;
        stack.all_pairs(1, |stack, key, value| {
            for slot in [key, value] {
                borrowed += f64::from(stack.string_argument(slot).is_ok());
            }
            Ok(true)
        })?;
        stack.give(Value::Number(borrowed))
    };
    let interpreter = &mut Interpreter::new(Purpose::Scripts);
    let source = "return (...)({key = 'value'})";
    assert_eq!(
        evaluate(interpreter, &run_with(AMPLE_BYTES), source, count_borrowed),
        Ok(Tree::Number(0.0))
    );
}

/// An error that jumped over the function would leave its borrow of the buffers open.
#[test]
fn a_native_function_ends_normally_when_memory_runs_out_within_it() {
    let exhaust: Native = |stack| {
        let _borrowed = stack.run.buffers.borrow_mut();
        for number in 0..1000 {
            stack.push_string(format!("{number:2000}").as_bytes());
        }
        Ok(1)
    };
    let interpreter = &mut Interpreter::new(Purpose::Scripts);
    let run = run_with(1 << 20);
    assert_eq!(
        evaluate(interpreter, &run, "return select(2, pcall(...))", exhaust),
        Ok(Tree::String(NO_MEMORY.into()))
    );
    assert!(run.buffers.try_borrow_mut().is_ok());
    assert!(interpreter.used_bytes() < run.memory_limit);
}

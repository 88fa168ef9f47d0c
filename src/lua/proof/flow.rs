//! Follows values through the registers of a script's functions.
//!
//! Each function has one description of its arguments and one of its results, whoever calls it. A local variable
//! that a closure captures has a *cell*, which describes every value that it holds from then on.

use std::collections::BTreeMap;
use std::ops::Range;

use super::bytecode::{Function, Instruction, Op};
use super::heap::Table;
use super::library::Builtin;
use super::value::{List, Objects, Value, Word};
use super::{Obstacle, Proof};
use crate::lua::ProgramKind;

pub const TOO_LARGE: &str = "it is too large to be examined";
/// The most work that a proof may take, in instructions followed and registers copied. It is a few milliseconds.
const MOST_WORK: usize = 400_000;

/// The cause of an [`Obstacle`] at the current instruction.
pub type Attempt<T> = Result<T, String>;

pub enum Object<'a> {
    Builtin(Builtin),
    Table(Box<Table<'a>>),
    /// An index in [`Analysis::bodies`].
    Function(usize),
}

/// The index of a body, and one of its registers.
type CellId = (usize, usize);

#[derive(Clone, Default)]
struct Register<'a> {
    value: Value<'a>,
    is_captured: bool,
}

struct Body<'a> {
    function: &'a Function,
    upvalues: Vec<CellId>,
    /// `None` until something calls the function.
    arguments: Option<List<'a>>,
    results: List<'a>,
    /// The registers at each instruction that a jump leads to.
    at_targets: BTreeMap<usize, Vec<Register<'a>>>,
}

/// One pass through a body.
struct Frame<'a> {
    body: usize,
    function: &'a Function,
    registers: Vec<Register<'a>>,
    /// The values that the last instruction left for this one, and the register of the first.
    open: (usize, List<'a>),
    next: usize,
}

/// Which code is being followed.
#[derive(Default)]
pub enum Stage {
    #[default]
    Script,
    /// A library's own code, which runs once.
    Loading,
    /// A library's functions. What loading has made lasts from one call to the next, so they may not change it.
    Serving {
        lasting_objects: Range<usize>,
        /// Whether each body has run during loading, so that its cells last.
        has_lasting_cells: Vec<bool>,
    },
}

#[derive(Default)]
pub struct Analysis<'a> {
    pub objects: Vec<Object<'a>>,
    /// The object that each instruction makes, by its body and its index.
    made: BTreeMap<(usize, usize), usize>,
    bodies: Vec<Body<'a>>,
    cells: BTreeMap<CellId, Value<'a>>,
    /// What `error` may be given, and so `pcall` may return.
    pub thrown: Value<'a>,
    /// Some description has grown since it was last read, so another pass is needed.
    pub has_grown: bool,
    pub line: u32,
    work: usize,
    pub proof: Proof,
    pub stage: Stage,
    /// The functions that a library registers.
    pub callbacks: Objects,
}

impl<'a> Analysis<'a> {
    pub fn prove(main: &'a Function, kind: ProgramKind) -> Result<Proof, Obstacle> {
        let mut analysis = Self {
            objects: Builtin::first_objects(),
            stage: match kind {
                ProgramKind::Script => Stage::Script,
                ProgramKind::Function => Stage::Loading,
            },
            ..Self::default()
        };
        let first_own = analysis.objects.len();
        let main = analysis.add_body(main, Vec::new());
        analysis.call_body(main, &List::default());
        let mut outcome = analysis.follow_all();
        if kind == ProgramKind::Function {
            outcome = outcome.and_then(|()| analysis.follow_callbacks(first_own));
        }
        outcome.map_err(|cause| analysis.obstacle(cause))?;
        Ok(analysis.proof)
    }

    fn follow_all(&mut self) -> Attempt<()> {
        while std::mem::take(&mut self.has_grown) {
            self.proof.named_by_arguments.clear();
            (0..self.bodies.len()).try_for_each(|body| self.pass(body))?;
        }
        Ok(())
    }

    /// Forgets the calls that loading has made, keeps its tables and cells, and calls every registered function.
    fn follow_callbacks(&mut self, first_own_object: usize) -> Attempt<()> {
        let forget = |body: &mut Body| {
            body.results = List::default();
            body.at_targets.clear();
            body.arguments.take().is_some()
        };
        self.stage = Stage::Serving {
            lasting_objects: first_own_object..self.objects.len(),
            has_lasting_cells: self.bodies.iter_mut().map(forget).collect(),
        };
        let callbacks = Value {
            objects: self.callbacks,
            ..Value::default()
        };
        self.call(&callbacks, &Builtin::keys_and_arguments(), 0)?;
        self.follow_all()
    }

    pub fn obstacle(&self, cause: String) -> Obstacle {
        let line = self.line;
        Obstacle { line, cause }
    }

    pub fn spend(&mut self, work: usize) -> Attempt<()> {
        self.work += work;
        (self.work <= MOST_WORK)
            .then_some(())
            .ok_or_else(|| TOO_LARGE.into())
    }

    pub fn call_body(&mut self, body: usize, arguments: &List<'a>) -> List<'a> {
        let body = &mut self.bodies[body];
        self.has_grown |= body.arguments.is_none();
        self.has_grown |= body.arguments.get_or_insert_default().join(arguments);
        body.results.clone()
    }

    fn add_body(&mut self, function: &'a Function, upvalues: Vec<CellId>) -> usize {
        self.bodies.push(Body {
            function,
            upvalues,
            arguments: None,
            results: List::default(),
            at_targets: BTreeMap::new(),
        });
        self.bodies.len() - 1
    }

    fn pass(&mut self, body: usize) -> Attempt<()> {
        let function = self.bodies[body].function;
        let Some(arguments) = &self.bodies[body].arguments else {
            return Ok(());
        };
        let mut frame = Frame {
            body,
            function,
            registers: vec![Register::default(); function.registers],
            open: Default::default(),
            next: 0,
        };
        for (at, register) in frame.registers[..function.parameters]
            .iter_mut()
            .enumerate()
        {
            register.value = arguments.get(at).clone();
        }
        if function.needs_arg_table {
            self.line = function.lines[0];
            return Err("it has a function that declares `...` and does not use it".into());
        }
        let mut is_reached = true;
        while frame.next < function.code.len() {
            if self.bodies[body].at_targets.contains_key(&frame.next) {
                if is_reached {
                    self.jump(&frame, frame.next)?;
                }
                frame.registers = self.bodies[body].at_targets[&frame.next].clone();
                is_reached = true;
            }
            self.line = function.lines[frame.next];
            self.spend(1)?;
            frame.next += 1;
            is_reached = is_reached && self.follow(&mut frame)?;
        }
        Ok(())
    }

    /// Applies the instruction before `frame.next`, and says whether control can go straight on.
    fn follow(&mut self, frame: &mut Frame<'a>) -> Attempt<bool> {
        let instruction = frame.function.code[frame.next - 1];
        let (a, b, c) = (instruction.a(), instruction.b(), instruction.c());
        let result = match instruction.op() {
            Op::Move => self.read(frame, b),
            Op::LoadConstant => self.read(frame, Instruction::FIRST_CONSTANT + instruction.bx()),
            Op::LoadBool | Op::LoadNil | Op::Not => {
                let last = if instruction.op() == Op::LoadNil {
                    b
                } else {
                    a
                };
                (a..=last).for_each(|at| self.write(frame, at, Value::default()));
                if instruction.op() == Op::LoadBool && c != 0 {
                    return self.jump(frame, frame.next + 1).map(|()| false);
                }
                return Ok(true);
            }
            Op::Compute => Value::ANYTHING,
            Op::GetUpvalue => self.cell(self.bodies[frame.body].upvalues[b]).clone(),
            Op::SetUpvalue => {
                let cell = self.bodies[frame.body].upvalues[b];
                if let Stage::Serving {
                    has_lasting_cells, ..
                } = &self.stage
                    && has_lasting_cells.get(cell.0) == Some(&true)
                {
                    return Err("it changes a variable that lasts between calls".into());
                }
                let value = self.read(frame, a);
                self.has_grown |= self.cell(cell).join(&value);
                return Ok(true);
            }
            Op::GetGlobal => {
                let name = &frame.function.constants[instruction.bx()];
                Builtin::global(name.as_deref().unwrap_or_default())?
            }
            // The globals are read-only, so this raises an error.
            Op::SetGlobal => return Ok(true),
            Op::GetTable | Op::Method => {
                let table = self.read(frame, b);
                let constant = c.checked_sub(Instruction::FIRST_CONSTANT);
                let name = constant.and_then(|at| frame.function.constants[at].as_deref());
                let found = self.load(&table, name)?;
                if instruction.op() == Op::Method {
                    self.write(frame, a + 1, table);
                }
                found
            }
            Op::SetTable => {
                let [table, key, value] = [a, b, c].map(|operand| self.read(frame, operand));
                return self.store(&table, &key, &value).map(|()| true);
            }
            Op::SetList => {
                let items = self.list(frame, a + 1, (b > 0).then_some(b)).any();
                // The batch's number is too large for the instruction, and follows it.
                frame.next += usize::from(c == 0);
                let table = self.read(frame, a);
                return self.store(&table, &Value::ANYTHING, &items).map(|()| true);
            }
            Op::NewTable => self.make(frame, |_| Object::Table(Box::default()))?,
            Op::Closure => self.closure(frame, instruction)?,
            Op::Close => {
                for at in a..frame.registers.len() {
                    let value = self.read(frame, at);
                    frame.registers[at] = Register {
                        value,
                        is_captured: false,
                    };
                }
                return Ok(true);
            }
            _ => return self.follow_control(frame, instruction),
        };
        self.write(frame, a, result);
        Ok(true)
    }

    /// As [`Self::follow`], for jumps, calls and returns.
    fn follow_control(&mut self, frame: &mut Frame<'a>, instruction: Instruction) -> Attempt<bool> {
        let (a, b, c) = (instruction.a(), instruction.b(), instruction.c());
        let op = instruction.op();
        match op {
            Op::Jump => self.jump(frame, instruction.target(frame.next))?,
            Op::ForPrepare | Op::ForLoop => {
                self.write(frame, a, Value::ANYTHING);
                self.write(frame, a + 3, Value::ANYTHING);
                self.jump(frame, instruction.target(frame.next))?;
            }
            Op::Test => self.jump(frame, frame.next + 1)?,
            Op::TestSet => {
                self.jump(frame, frame.next + 1)?;
                let value = self.read(frame, b);
                self.write(frame, a, value);
            }
            Op::Iterate => {
                let (callee, arguments) = (self.read(frame, a), self.list(frame, a + 1, Some(2)));
                let results = self.call(&callee, &arguments, 0)?;
                self.write(frame, a + 2, results.get(0).clone());
                self.write_all(frame, a + 3, Some(c), results);
                self.jump(frame, frame.next + 1)?;
            }
            // A tail call is followed by a return of all its results.
            Op::Call | Op::TailCall => {
                let arguments = self.list(frame, a + 1, b.checked_sub(1));
                let callee = self.read(frame, a);
                let results = self.call(&callee, &arguments, 0)?;
                self.write_all(frame, a, c.checked_sub(1), results);
            }
            Op::Varargs => {
                let arguments = self.bodies[frame.body].arguments.as_ref();
                let extra = arguments.map(|all| all.skip(frame.function.parameters));
                self.write_all(frame, a, b.checked_sub(1), extra.unwrap_or_default());
            }
            _ => {
                let results = self.list(frame, a, b.checked_sub(1));
                self.has_grown |= self.bodies[frame.body].results.join(&results);
            }
        }
        Ok(!matches!(op, Op::Jump | Op::ForPrepare | Op::Return))
    }

    fn jump(&mut self, frame: &Frame<'a>, target: usize) -> Attempt<()> {
        let targets = &mut self.bodies[frame.body].at_targets;
        let mut has_grown = !targets.contains_key(&target);
        let there = targets
            .entry(target)
            .or_insert_with(|| frame.registers.clone());
        for (there, here) in there.iter_mut().zip(&frame.registers) {
            has_grown |= there.value.join(&here.value) | (here.is_captured && !there.is_captured);
            there.is_captured |= here.is_captured;
        }
        // This pass has yet to come to a later instruction.
        self.has_grown |= has_grown && target < frame.next;
        self.spend(frame.registers.len() / 4)
    }

    /// An instruction for each of the new function's upvalues follows this one.
    fn closure(&mut self, frame: &mut Frame<'a>, instruction: Instruction) -> Attempt<Value<'a>> {
        let function = &frame.function.children[instruction.bx()];
        let mut upvalues = Vec::new();
        for capture in &frame.function.code[frame.next..][..function.upvalues] {
            let from = capture.b();
            if capture.op() == Op::GetUpvalue {
                upvalues.push(self.bodies[frame.body].upvalues[from]);
                continue;
            }
            upvalues.push((frame.body, from));
            frame.registers[from].is_captured = true;
            // A function that captures its own name never sees what that register held before.
            if from != instruction.a() {
                self.write(frame, from, frame.registers[from].value.clone());
            }
        }
        frame.next += function.upvalues;
        self.make(frame, |own| {
            Object::Function(own.add_body(function, upvalues))
        })
    }

    fn make(
        &mut self,
        frame: &Frame,
        new: impl FnOnce(&mut Self) -> Object<'a>,
    ) -> Attempt<Value<'a>> {
        let id = *(self.made.entry((frame.body, frame.next))).or_insert(self.objects.len());
        if id == Objects::MOST {
            return Err(TOO_LARGE.into());
        }
        if id == self.objects.len() {
            let object = new(self);
            self.objects.push(object);
        }
        Ok(Value::object(id))
    }

    fn cell(&mut self, id: CellId) -> &mut Value<'a> {
        self.cells.entry(id).or_default()
    }

    /// Reads a register or a constant.
    fn read(&mut self, frame: &Frame<'a>, operand: usize) -> Value<'a> {
        if let Some(at) = operand.checked_sub(Instruction::FIRST_CONSTANT) {
            let text = frame.function.constants[at].as_deref();
            return text.map(Word::Literal).map(Value::word).unwrap_or_default();
        }
        let Register {
            mut value,
            is_captured,
        } = frame.registers[operand].clone();
        if is_captured {
            value.join(self.cell((frame.body, operand)));
        }
        value
    }

    fn write(&mut self, frame: &mut Frame<'a>, at: usize, value: Value<'a>) {
        if frame.registers[at].is_captured {
            self.has_grown |= self.cell((frame.body, at)).join(&value);
        }
        frame.registers[at].value = value;
    }

    /// Reads registers from `first` on. With no count, they run up to the open values, which follow them.
    fn list(&mut self, frame: &mut Frame<'a>, first: usize, count: Option<usize>) -> List<'a> {
        let (end, tail) = match count {
            Some(count) => (first + count, List::default()),
            None => std::mem::take(&mut frame.open),
        };
        List::new((first..end).map(|at| self.read(frame, at)), tail)
    }

    /// Writes registers from `first` on. With no count, the values are left open for the next instruction.
    fn write_all(
        &mut self,
        frame: &mut Frame<'a>,
        first: usize,
        count: Option<usize>,
        values: List<'a>,
    ) {
        match count {
            Some(count) => {
                (0..count).for_each(|at| self.write(frame, first + at, values.get(at).clone()))
            }
            None => frame.open = (first, values),
        }
    }
}

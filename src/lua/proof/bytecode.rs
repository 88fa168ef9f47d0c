//! Reads what `lua_dump` writes for a function of Lua 5.1, in this machine's byte order.

use bytes::Buf;

const HEADER_BYTES: usize = 12;
/// The bit of a function's flags that says that it gets its extra arguments as the table `arg`.
const NEEDS_ARG_TABLE: u8 = 4;

/// Lua's opcodes, in their order. Those that this module treats alike share a name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Move,
    LoadConstant,
    LoadBool,
    LoadNil,
    GetUpvalue,
    GetGlobal,
    GetTable,
    SetGlobal,
    SetUpvalue,
    SetTable,
    NewTable,
    Method,
    /// Arithmetic, `#` and `..`.
    Compute,
    Not,
    Jump,
    /// A comparison or a test, which may skip the next instruction.
    Test,
    TestSet,
    Call,
    TailCall,
    Return,
    ForLoop,
    ForPrepare,
    Iterate,
    SetList,
    Close,
    Closure,
    Varargs,
}

#[rustfmt::skip]
const OPS: [Op; 38] = {
    use Op::*;
    [
        Move, LoadConstant, LoadBool, LoadNil, GetUpvalue, GetGlobal, GetTable, SetGlobal, SetUpvalue, SetTable,
        NewTable, Method, Compute, Compute, Compute, Compute, Compute, Compute, Compute, Not, Compute, Compute,
        Jump, Test, Test, Test, Test, TestSet, Call, TailCall, Return, ForLoop, ForPrepare, Iterate, SetList,
        Close, Closure, Varargs,
    ]
};

#[derive(Clone, Copy)]
pub struct Instruction(u32);

impl Instruction {
    /// An operand of this much or more names a constant, and a smaller one a register.
    pub const FIRST_CONSTANT: usize = 256;

    pub fn op(self) -> Op {
        OPS[self.0 as usize % 64]
    }

    pub fn a(self) -> usize {
        (self.0 >> 6 & 0xff) as usize
    }

    pub fn b(self) -> usize {
        (self.0 >> 23) as usize
    }

    pub fn c(self) -> usize {
        (self.0 >> 14 & 0x1ff) as usize
    }

    /// The operands B and C as one number.
    pub fn bx(self) -> usize {
        (self.0 >> 14) as usize
    }

    /// Where a jump goes, given the index of the instruction after it.
    pub fn target(self, next: usize) -> usize {
        next + self.bx() - ((1 << 17) - 1)
    }
}

pub struct Function {
    pub upvalues: usize,
    pub parameters: usize,
    pub needs_arg_table: bool,
    pub registers: usize,
    pub code: Vec<Instruction>,
    /// The text of each string or number. Nil and the booleans have none.
    pub constants: Vec<Option<Vec<u8>>>,
    pub children: Vec<Function>,
    /// The source line of each instruction.
    pub lines: Vec<u32>,
}

impl Function {
    pub fn read(dump: &[u8]) -> Option<Self> {
        Self::take(&mut dump.get(HEADER_BYTES..)?)
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let _source_name = take_string(input)?;
        let _first_and_last_line = input.try_get_u64_ne().ok()?;
        let [upvalues, parameters, flags, registers] = input.try_get_u32().ok()?.to_be_bytes();
        let take_word = |input: &mut &[u8]| input.try_get_u32_ne().ok();
        let function = Self {
            upvalues: upvalues.into(),
            parameters: parameters.into(),
            needs_arg_table: flags & NEEDS_ARG_TABLE != 0,
            registers: registers.into(),
            code: take_list(input, |input| take_word(input).map(Instruction))?,
            constants: take_list(input, take_constant)?,
            children: take_list(input, Self::take)?,
            lines: take_list(input, take_word)?,
        };
        let _locals = take_list(input, |input| {
            take_string(input).zip(input.try_get_u64_ne().ok())
        })?;
        let _upvalue_names = take_list(input, take_string)?;
        Some(function)
    }
}

fn take_list<T>(input: &mut &[u8], take: impl Fn(&mut &[u8]) -> Option<T>) -> Option<Vec<T>> {
    let len = input.try_get_u32_ne().ok()?;
    (0..len).map(|_| take(input)).collect()
}

/// The stored length counts a final NUL.
fn take_string(input: &mut &[u8]) -> Option<Vec<u8>> {
    let len = input.try_get_uint_ne(size_of::<usize>()).ok()? as usize;
    Some(input.split_off(..len)?[..len.saturating_sub(1)].to_vec())
}

fn take_constant(input: &mut &[u8]) -> Option<Option<Vec<u8>>> {
    Some(match input.try_get_u8().ok()? {
        0 => None,
        1 => input.try_get_u8().ok().map(|_boolean| None)?,
        // Adding zero makes one text of 0 and -0, which are one key in a table.
        3 => Some((input.try_get_f64_ne().ok()? + 0.0).to_string().into()),
        _ => Some(take_string(input)?),
    })
}

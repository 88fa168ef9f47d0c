//! Makes a script's result into a reply.

use super::run::{before_nul, trim_line_end};
use super::stack::{Fault, Stack, StackSlot, Value, truncate};
use crate::resp::{Encoder, Error, Protocol};

const MAX_DEPTH: usize = 1000;
/// Walking a table this short is quicker than asking it for each special field.
const WALKED_LEN: usize = 8;

pub struct Conversion<'a, 'o> {
    out: &'a mut Encoder<'o>,
    start: usize,
}

impl<'a, 'o> Conversion<'a, 'o> {
    /// Writes a script's result as the reply. Returns whether the reply is an error that INFO has already
    /// counted.
    #[inline]
    pub fn write(
        stack: &mut Stack,
        result: StackSlot,
        out: &'a mut Encoder<'o>,
    ) -> Result<bool, Fault> {
        let start = out.written().len();
        let mut conversion = Self { out, start };
        conversion.value(stack, result, 0)?;
        Ok(conversion.out.written()[start] == b'-' && stack.is_counted(result))
    }

    #[inline]
    fn value(&mut self, stack: &mut Stack, slot: StackSlot, depth: usize) -> Result<(), Fault> {
        match stack.value(slot) {
            Value::String(string) => self.out.bulk(string),
            Value::Number(number) => self.out.int(truncate(number)),
            Value::Boolean(value) if stack.run.protocol.get() == Protocol::Resp3 => {
                self.out.boolean(value)
            }
            Value::Boolean(true) => self.out.int(1),
            Value::Table if depth == MAX_DEPTH => {
                self.out.error(&Error::new("ERR reached lua stack limit"))
            }
            Value::Table => {
                stack.stop_if_asked()?;
                let top = stack.top();
                self.table(stack, slot, depth + 1)?;
                stack.cut(top);
            }
            _ => self.out.null(),
        }
        stack.run.check_size(self.out.written().len() - self.start)
    }

    fn table(&mut self, stack: &mut Stack, table: StackSlot, depth: usize) -> Result<(), Fault> {
        let is_numbered =
            |stack: &mut Stack, key, _| Ok(matches!(stack.value(key), Value::Number(_)));
        let is_plain = stack.len(table) <= WALKED_LEN && stack.all_pairs(table, is_numbered)?;
        if !is_plain && self.special(stack, table, depth)? {
            return Ok(());
        }
        // The array ends at the first nil, which the length need not.
        let start = self.out.written().len();
        let mut len = 0;
        let expected = stack.len(table);
        self.out.array(expected);
        let header = start..self.out.written().len();
        loop {
            let item = stack.get_item(table, len + 1);
            if stack.value(item) == Value::Nil {
                break;
            }
            self.value(stack, item, depth)?;
            stack.cut(item - 1);
            len += 1;
        }
        if len != expected {
            self.out.rewrite(header, |out| out.array(len));
        }
        Ok(())
    }

    /// Writes a table whose field names another kind of reply, and says whether it was one.
    #[inline(never)]
    fn special(
        &mut self,
        stack: &mut Stack,
        table: StackSlot,
        depth: usize,
    ) -> Result<bool, Fault> {
        for name in [
            "err",
            "ok",
            "double",
            "big_number",
            "verbatim_string",
            "map",
            "set",
        ] {
            let field = stack.get_field(table, name);
            match (name, stack.value(field)) {
                ("err", Value::String(text)) => {
                    self.out.line(b'-', trim_line_end(before_nul(text)))
                }
                ("ok", Value::String(text)) => self.out.line(b'+', before_nul(text)),
                ("double", Value::Number(number)) => self.out.double(number),
                ("big_number", Value::String(digits)) => self.out.big_number(digits),
                ("verbatim_string", Value::Table) => {
                    let format = stack.get_field(field, "format");
                    let text = stack.get_field(field, "string");
                    match (stack.value(format), stack.value(text)) {
                        (Value::String(format), Value::String(text)) => {
                            self.out.verbatim(format, text)
                        }
                        _ => continue,
                    }
                }
                ("map" | "set", Value::Table) => self.pairs(stack, field, name == "map", depth)?,
                _ => continue,
            }
            return Ok(true);
        }
        Ok(false)
    }

    fn pairs(
        &mut self,
        stack: &mut Stack,
        table: StackSlot,
        is_map: bool,
        depth: usize,
    ) -> Result<(), Fault> {
        let mut len = 0;
        stack.all_pairs(table, |_, _, _| {
            len += 1;
            Ok(true)
        })?;
        if is_map {
            self.out.map(len)
        } else {
            self.out.set(len)
        }
        stack.all_pairs(table, |stack, key, value| {
            self.value(stack, key, depth)?;
            if is_map {
                self.value(stack, value, depth)?;
            }
            Ok(true)
        })?;
        Ok(())
    }
}

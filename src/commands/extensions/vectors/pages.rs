//! A list of records of one length, which is quick to clone at any size. A clone shares each page until it is written.

use std::sync::Arc;

const PAGE_BYTES: usize = 64 * 1024;

#[derive(Clone)]
pub struct Pages<T> {
    /// All but the last are full. The first grows by doubling, so that a short list stays small.
    pages: Vec<Arc<[T]>>,
    /// The items in a record.
    width: usize,
    /// The logarithm of the records in a page.
    shift: u32,
    len: usize,
}

impl<T: Clone + Default> Pages<T> {
    pub fn new(width: usize) -> Self {
        Self {
            pages: Vec::new(),
            width,
            shift: (PAGE_BYTES / (width * size_of::<T>())).max(1).ilog2(),
            len: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn heap_bytes(&self) -> usize {
        let page_bytes = self.pages.first().map_or(0, |it| size_of_val(&**it));
        self.pages.len() * (page_bytes + 2 * size_of::<Arc<[T]>>())
    }

    #[inline(always)]
    fn place(&self, at: u32) -> (usize, usize) {
        let within = at as usize & ((1 << self.shift) - 1);
        (at as usize >> self.shift, within * self.width)
    }

    #[inline(always)]
    pub fn get(&self, at: u32) -> &[T] {
        let (page, start) = self.place(at);
        &self.pages[page][start..start + self.width]
    }

    #[inline]
    pub fn get_mut(&mut self, at: u32) -> &mut [T] {
        let (page, start) = self.place(at);
        &mut Arc::make_mut(&mut self.pages[page])[start..start + self.width]
    }

    /// Adds a record of default items.
    pub fn push(&mut self) -> &mut [T] {
        let at = self.len as u32;
        let (page, start) = self.place(at);
        let blanks = |count| std::iter::repeat_n(T::default(), count);
        match self.pages.get_mut(page) {
            None if page == 0 => self.pages.push(blanks(self.width).collect()),
            None => self.pages.push(blanks(self.width << self.shift).collect()),
            Some(full) if full.len() == start => {
                *full = full.iter().cloned().chain(blanks(start)).collect();
            }
            Some(_) => {}
        }
        self.len += 1;
        self.get_mut(at)
    }

    /// Removes a record, and moves the last into its place.
    pub fn swap_remove(&mut self, at: u32) {
        self.len -= 1;
        let last = self.len as u32;
        let moved: Vec<T> = self.get_mut(last).iter_mut().map(std::mem::take).collect();
        if at != last {
            self.get_mut(at).clone_from_slice(&moved);
        }
        self.pages.truncate(self.len.div_ceil(1 << self.shift));
    }

    /// Frees some pages of a list that is being thrown away, and says whether none is left.
    pub fn shed(&mut self, pages: usize) -> bool {
        self.pages.truncate(self.pages.len().saturating_sub(pages));
        self.pages.is_empty()
    }
}

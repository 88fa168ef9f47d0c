//! How an edit learns from the result of an operation whether the key has changed.

/// A result that tells whether the operation behind it changed anything.
pub trait Changed {
    fn changed(&self) -> bool;
}

impl Changed for bool {
    fn changed(&self) -> bool {
        *self
    }
}

impl Changed for usize {
    fn changed(&self) -> bool {
        *self > 0
    }
}

impl<T> Changed for Option<T> {
    fn changed(&self) -> bool {
        self.is_some()
    }
}

/// Any result, paired with whether it changed anything.
impl<T> Changed for (T, bool) {
    fn changed(&self) -> bool {
        self.1
    }
}

impl<T: Changed, E> Changed for Result<T, E> {
    fn changed(&self) -> bool {
        self.as_ref().is_ok_and(T::changed)
    }
}

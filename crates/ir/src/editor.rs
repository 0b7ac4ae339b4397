//! The only way to change a finished function.

use crate::{Context, Function};

pub struct Editor<'a> {
    pub cx: &'a Context,
    func: &'a mut Function,
}

impl<'a> Editor<'a> {
    pub fn new(cx: &'a Context, func: &'a mut Function) -> Editor<'a> {
        Editor { cx, func }
    }
}

impl std::ops::Deref for Editor<'_> {
    type Target = Function;

    fn deref(&self) -> &Function {
        self.func
    }
}

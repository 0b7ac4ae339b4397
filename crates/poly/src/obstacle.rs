//! Why a loop nest is left as it is.

use limpid_ir::Inst;
use limpid_presburger::Exhausted;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Reason {
    Call,
    SpecialAccess,
    UnusualInstruction,
    Shape,
    EarlyExit,
    UnknownTripCount,
    ConditionalLoop,
    TangledBranches,
    UnprovableCheck,
    UnboundedAliasing,
    TooLarge,
    HugeIndices,
    Pragma,
    NoGain,
}

impl Reason {
    pub fn description(self) -> &'static str {
        self.wording().0
    }

    /// What the programmer could change.
    pub fn advice(self) -> Option<&'static str> {
        Some(self.wording().1).filter(|advice| !advice.is_empty())
    }

    fn wording(self) -> (&'static str, &'static str) {
        match self {
            Reason::Call => (
                "it calls a function that may touch memory or fail to return",
                "move the call out of the nest or let it be inlined; for a math function, use -fno-math-errno",
            ),
            Reason::SpecialAccess => ("it has a volatile or atomic access", "copy the value before the nest"),
            Reason::UnusualInstruction => (
                "it has an operation that cannot be reordered, such as the start of a local array's life",
                "declare arrays outside the nest",
            ),
            Reason::Shape => ("a loop has several ways in or back", "write it as a plain counted loop"),
            Reason::EarlyExit => ("a loop has no exit, or several", "remove the break, goto or return"),
            Reason::UnknownTripCount => (
                "the bound of a loop is not a linear function of outer counters and fixed values",
                "count by a constant step up to a bound that the nest does not change",
            ),
            Reason::ConditionalLoop => {
                ("whether an inner loop runs depends on data", "remove the test if it only skips harmless work")
            }
            Reason::TangledBranches => {
                ("branches that depend on data do not nest", "compute the condition first, and branch on it once")
            }
            Reason::UnprovableCheck => (
                "a check that may end the program depends on data",
                "check before the nest, or index with linear functions of the counters",
            ),
            Reason::UnboundedAliasing => (
                "an access through a computed index or pointer may overlap a written array",
                "declare the pointers restrict, or use one flat array instead of an array of rows",
            ),
            Reason::TooLarge => ("it is too large or too intricate to analyse", "split it into smaller nests"),
            Reason::HugeIndices => ("its indices may come close to the limits of 64 bits", ""),
            Reason::Pragma => ("a pragma or attribute asks for the loop as it is written", "remove the pragma"),
            Reason::NoGain => ("no order that its dependences allow would be faster", ""),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Obstacle {
    pub reason: Reason,
    pub at: Option<Inst>,
}

impl Reason {
    pub(crate) fn at(self, inst: Inst) -> Obstacle {
        Obstacle { reason: self, at: Some(inst) }
    }
}

impl From<Reason> for Obstacle {
    fn from(reason: Reason) -> Obstacle {
        Obstacle { reason, at: None }
    }
}

impl From<Exhausted> for Obstacle {
    fn from(_: Exhausted) -> Obstacle {
        Reason::TooLarge.into()
    }
}

pub(crate) type Result<T> = std::result::Result<T, Obstacle>;

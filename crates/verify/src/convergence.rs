//! The static rules of convergence control: where tokens are made, and how their regions nest in cycles.

use limpid_graph::{Cycle, CycleInfo};
use limpid_ir::*;
use rustc_hash::FxHashMap;

use crate::function::Body;
use crate::{Check, Place, Verifier, at, ensure};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Entry,
    Anchor,
    Loop,
}

impl Verifier<'_> {
    fn token_source(&self, function: &Function, inst: Inst) -> Option<Source> {
        function.op(inst).call_site()?;
        let name = &self.cx.global(function.operand(inst, 0).as_global()?).name;
        match name.strip_prefix(b"llvm.experimental.convergence.")? {
            b"entry" => Some(Source::Entry),
            b"anchor" => Some(Source::Anchor),
            b"loop" => Some(Source::Loop),
            _ => None,
        }
    }

    fn used_token(&self, function: &Function, inst: Inst) -> Option<Value> {
        function.op(inst).call_site()?;
        let (_, operands) = self.bundles(function, inst).find(|(tag, _)| *tag == b"convergencectrl")?;
        operands.first().copied()
    }

    pub(crate) fn convergence(&self, body: &Body<'_>) -> Check {
        let mut last_convergent_block = None;
        body.each_instruction(|inst| self.convergent_call(body, inst, &mut last_convergent_block))?;
        self.token_regions(body)
    }

    fn convergent_call(&self, body: &Body<'_>, inst: Inst, last_convergent_block: &mut Option<Block>) -> Check {
        let (cx, function) = (self.cx, body.function);
        let Some(site) = function.op(inst).call_site() else { return Ok(()) };
        let (source, token) = (self.token_source(function, inst), self.used_token(function, inst));
        let callee = function.operand(inst, 0).as_global();
        let is_convergent = source.is_some()
            || cx.attrs(cx.call_site(site).attrs).function.has(AttrKind::Convergent)
            || callee.is_some_and(|callee| cx.function_attrs(callee).function.has(AttrKind::Convergent));
        if let Some(token) = token {
            let is_made_for_it = token.as_inst().is_some_and(|token| self.token_source(function, token).is_some());
            require!(is_made_for_it, "a convergence token must come from a convergence intrinsic");
        }
        let block = function.block_of(inst);
        let is_first = !is_convergent || std::mem::replace(last_convergent_block, block) != block;
        match source {
            None => {
                ensure(!is_convergent || token.is_some(), "in a function with tokens, every convergent call needs one")
            }
            Some(Source::Loop) => {
                ensure(token.is_some() && is_first, "a loop token needs a parent, and comes first in its block")
            }
            Some(_) if token.is_some() => fail!("an entry or anchor token has no parent"),
            Some(Source::Anchor) => Ok(()),
            Some(Source::Entry) => {
                require!(body.attrs.function.has(AttrKind::Convergent), "an entry token needs a convergent function");
                ensure(is_first && block == Some(function.entry()), "an entry token comes first in the entry block")
            }
        }
    }

    /// Walks the blocks with the stack of tokens that may still be used: using one ends all that are newer.
    fn token_regions(&self, body: &Body<'_>) -> Check {
        let function = body.function;
        let cycles = CycleInfo::new(function);
        let mut hearts = FxHashMap::default();
        let mut live_at_entry: FxHashMap<Block, Vec<Inst>> = FxHashMap::default();
        for &block in body.dominators.reverse_postorder() {
            let mut live = live_at_entry.remove(&block).unwrap_or_default();
            for inst in function.insts(block) {
                if let Some(token) = self.used_token(function, inst).and_then(Value::as_inst) {
                    let depth = live.iter().rposition(|&open| open == token);
                    let check = ensure(depth.is_some(), "the regions of convergence tokens must nest")
                        .and_then(|()| self.use_in_cycle(function, &cycles, &mut hearts, (inst, block), token));
                    at(Place::Inst(function.global(), inst), check)?;
                    live.truncate(depth.map_or(0, |depth| depth + 1));
                }
                live.extend(self.token_source(function, inst).map(|_| inst));
            }
            for &next in function.successors(block) {
                let reaches =
                    |token: &Inst| function.block_of(*token).is_some_and(|home| body.dominators.dominates(home, next));
                live_at_entry
                    .entry(next)
                    .and_modify(|common| common.retain(|token| live.contains(token)))
                    .or_insert_with(|| live.iter().copied().take_while(reaches).collect());
            }
        }
        Ok(())
    }

    /// A cycle may use a token from outside only once, in its heart.
    fn use_in_cycle(
        &self,
        function: &Function,
        cycles: &CycleInfo,
        hearts: &mut FxHashMap<Cycle, Inst>,
        (user, block): (Inst, Block),
        token: Inst,
    ) -> Check {
        let enclosing = std::iter::successors(cycles.innermost(block), |&cycle| cycles.parent(cycle));
        let lacks_token = |&cycle: &Cycle| function.block_of(token).is_some_and(|home| !cycles.contains(cycle, home));
        let Some(cycle) = enclosing.take_while(lacks_token).last() else { return Ok(()) };
        let is_loop_token = self.token_source(function, user) == Some(Source::Loop);
        require!(is_loop_token, "inside a cycle, only the loop intrinsic can use a token from outside it");
        require!(
            cycles.is_reducible(cycle) && cycles.header(cycle) == block,
            "a cycle's heart must dominate all of it"
        );
        ensure(hearts.insert(cycle, user).is_none(), "a cycle can have only one heart")
    }
}

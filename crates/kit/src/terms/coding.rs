//! Which levels of a category get an indicator in each term.
//!
//! With all its levels a category spans the constant and its contrasts with the baseline. A term with the categories
//! S thus spans one piece for each subset of S, times its numeric variables. Each piece goes to the first term that
//! has it, and pieces are joined again where they can be, as in patsy. No two features then say the same by design.

use std::collections::HashSet;

use super::encoder::{Encoder, Factor};
use super::notation::sorted;
use super::{Plan, Variable};
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coding {
    /// A level is left out wherever the other terms imply it.
    Baseline,
    /// For a penalty, which would otherwise pull towards the baseline. A baseline that the formula names stays one.
    EveryLevel,
}

impl Coding {
    pub fn for_penalty(is_penalised: bool) -> Self {
        if is_penalised { Self::EveryLevel } else { Self::Baseline }
    }
}

/// Sets of a term's variables, a bit for each.
#[derive(Clone, Copy)]
struct Piece {
    present: u32,
    /// The categories among those that have all their levels.
    whole: u32,
}

/// `factors` has one entry for each of the plan's variables.
pub(crate) fn encoder(plan: &Plan, factors: &[Factor], coding: Coding) -> Result<Encoder> {
    let mut spanned: HashSet<Vec<usize>> = plan.intercept.then(Vec::new).into_iter().collect();
    let mut terms = Vec::new();
    for term in &plan.terms {
        let bits = |is_wanted: &dyn Fn(usize) -> bool| -> u32 {
            term.iter().enumerate().map(|(bit, &variable)| u32::from(is_wanted(variable)) << bit).sum()
        };
        let members = |set: u32| term.iter().copied().enumerate().filter(move |(bit, _)| set >> bit & 1 == 1);
        let key = |set: u32| sorted(&members(set).map(|member| member.1).collect::<Vec<_>>());
        let (all, categories) = (bits(&|_| true), bits(&|at| matches!(factors[at], Factor::Category { .. })));
        let subsets = (0..=all).filter(|set| set | categories == all);
        let pieces = if coding == Coding::EveryLevel {
            let based = members(bits(&|at| matches!(plan.variables[at], Variable::Category { base: Some(_), .. })));
            let implied: u32 = based.map(|(bit, _)| 1 << bit).filter(|bit| spanned.contains(&key(all ^ bit))).sum();
            spanned.extend(subsets.map(key));
            vec![Piece { present: all, whole: categories & !implied }]
        } else {
            let mut sets: Vec<u32> = subsets.filter(|&set| spanned.insert(key(set))).collect();
            sets.sort_by_key(|set| set.count_ones());
            joined(sets.into_iter().map(|present| Piece { present, whole: 0 }).collect())
        };
        terms.extend(pieces.iter().map(|piece| {
            let coded = |(bit, variable): (usize, usize)| factors[variable].with_baseline(piece.whole >> bit & 1 == 0);
            members(piece.present).map(coded).collect()
        }));
    }
    Encoder::new(terms)
}

/// A piece, and the same piece times the contrasts of one more category, make the latter with all its levels.
fn joined(mut pieces: Vec<Piece>) -> Vec<Piece> {
    let absorbs = |long: Piece, short: Piece| {
        let extra = long.present & !short.present;
        extra.count_ones() == 1 && long.present == short.present | extra && long.whole == short.whole
    };
    loop {
        let mut pairs = (0..pieces.len()).flat_map(|short| (short + 1..pieces.len()).map(move |long| (short, long)));
        let Some((short, long)) = pairs.find(|&(short, long)| absorbs(pieces[long], pieces[short])) else {
            return pieces;
        };
        pieces[long].whole |= pieces[long].present & !pieces[short].present;
        pieces.remove(short);
    }
}

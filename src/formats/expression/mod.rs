//! Python's expressions over numbers, text and lists. They compute a value and can do nothing else.

mod functions;
mod operators;
mod parser;
mod tokens;
mod tree;
mod value;

pub(crate) use operators::DIVIDES_BY_ZERO;
pub(crate) use value::Value;

use crate::Result;
use crate::base::error::check_limit;

const MAX_BYTES: usize = 4096;

/// The value of a name, or why it has none; `None` if there is no such name.
pub(crate) type Names<'a> = &'a dyn Fn(&str) -> Option<Result<Value>>;

pub(crate) fn evaluate(text: &str, names: Names) -> Result<Value> {
    let expression = Expression::parse(text, &|_| false)?;
    expression.evaluate(&|name| names(&expression.names()[name]))
}

/// An expression that is parsed once, to be evaluated many times.
#[derive(Debug, Clone)]
pub(crate) struct Expression {
    root: tree::Node,
    names: Vec<String>,
}

impl Expression {
    /// `a.b` is one name where `is_name` says so, and otherwise an item of `a`.
    pub fn parse(text: &str, is_name: &dyn Fn(&str) -> bool) -> Result<Self> {
        check_limit("bytes of one expression", text.len(), MAX_BYTES)?;
        let (root, names) = parser::parse(&tokens::split(text)?, is_name)?;
        Ok(Self { root, names })
    }

    /// The names in it, with those that are built in or bound by a `for`.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The positions of the names whose values must come from outside.
    pub fn free_names(&self) -> Vec<usize> {
        let mut bound = Vec::new();
        self.root.find_bound(&mut bound);
        let is_free = |name: &usize| {
            !bound.contains(name) && functions::constant(&self.names[*name]).is_none()
        };
        (0..self.names.len()).filter(is_free).collect()
    }

    /// `values` gives the value of a name by its position, as [`Names`] does by its text.
    pub fn evaluate(&self, values: &dyn Fn(usize) -> Option<Result<Value>>) -> Result<Value> {
        tree::Scope::new(&self.names, values).value(&self.root)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str) -> String {
        let names = |name: &str| (name == "x").then_some(Ok(Value::Int(7)));
        evaluate(text, &names).map_or_else(|error| format!("! {error}"), |value| value.to_string())
    }

    #[test]
    fn values_are_pythons() {
        let cases = "-2**2 → -4; 2**3**2 → 512; 2**-1 → 0.5; max(7>2, 0) → True; pow(2,5,3) → 2
            round(2.675, 2) → 2.67; round(2.5) → 2; round(1250, -2) → 1200; int(x>2) → 1; 1<<x>>2 → 32
            -7//2 → -4; 7%-2 → -1; -7.5%2 → 0.5; 1//0.1 → 9.0; 6/3 → 2.0; 1<x<5 → False; 6&3|8^1 → 11
            0 or x → 7; 0 and 1/0 → 0; 1/0 if x<0 else 3 → 3; not 1==2 → True; x not in [1,2] → True
            [1,2,3][-1] → 3; sum([1,2],3) → 6; prod((2,3)) → 6; 'a'+str(x) → a7; 0x10+1_000 → 1016
            ceil(log2(2**29)) → 29; log(8,2) → 3.0; True+True → 2; ~x → -8; 2**53+1 → 9007199254740993
            gcd(12,18,8) → 2; min([3,1.5]) → 1.5; len(range(1,8,2)) → 4; int('12') → 12; comb(5,2) → 10
            [2**i for i in range(3)] → [1, 2, 4]; [x*y for x in (1,2) for y in (1,5) if x<y] → [5, 10]
            sum(i for i in range(x) if i%2) → 9; [[i for i in range(i)] for i in (1,2)] → [[0], [0, 1]]";
        for case in cases.split([';', '\n']) {
            let (text, value) = case.split_once(" → ").unwrap();
            assert_eq!(shown(text), value, "{text}");
        }
    }

    #[test]
    fn what_python_refuses_is_refused() {
        let deep = "(".repeat(2000) + "1" + &")".repeat(2000);
        let cases =
            "1/0; 1%0; sqrt(-1); log(0); y; 1 +; 1,024; 1<<-1; 1.5<<1; 9**9**9; [1]*10**9; 'a'<1
            max(); (-8)**0.5; 0**-1; 1 2; [1][1]; open('a'); 007; int(inf); [1 2]; 10.0**400
            [i for i in 3]; [i for i in (1,2)][0]+i; [0 for i in range(9999) for j in range(9999) if 0]";
        for text in cases.split([';', '\n']).chain([deep.as_str()]) {
            assert!(shown(text).starts_with('!'), "{text} is {}", shown(text));
        }
    }
}

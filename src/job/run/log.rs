//! verl's and NeMo-RL's console logs: the configuration that they print, and each step's figures.

use std::collections::HashMap;

use super::settings::Values;

/// Lengths drift as training goes on, so the step that is taken is the median of the last few.
const LAST_STEPS: usize = 5;
const MAX_DEPTH: usize = 64;

/// One typical step.
#[derive(Debug, Default)]
pub(super) struct Logged {
    pub(super) prompt_tokens: Option<f64>,
    pub(super) response_tokens: Option<f64>,
    pub(super) step_s: Option<f64>,
    pub(super) calls_s: Vec<(&'static str, f64)>,
}

type LoggedStep<'a> = HashMap<&'a str, f64>;

/// A line without its colours, as the name that Ray puts before it and the rest.
fn plain(line: &str) -> (String, String) {
    let mut parts = line.split('\u{1b}');
    let first = parts.next().unwrap_or_default();
    let line: String = [first]
        .into_iter()
        .chain(parts.map(|part| part.split_once('m').map_or("", |it| it.1)))
        .collect();
    match line.split_once(") ").filter(|(name, _)| name.starts_with('(') && name.contains(" pid="))
    {
        Some((name, rest)) => (name.into(), rest.into()),
        None => (String::new(), line),
    }
}

/// The printed configuration and a typical step; `None` if the text is no log.
pub(super) fn read(text: &str) -> Option<(Values, Logged)> {
    let lines: Vec<(String, String)> = text.lines().map(plain).collect();
    let start = (0..lines.len()).find_map(|at| match lines[at].1.trim() {
        "Final config:" => Some(at + 1),
        line => line.starts_with("{'actor_rollout_ref'").then_some(at),
    });
    let mut values = Values::new();
    if let Some(start) = start.filter(|&start| start < lines.len()) {
        let own = lines[start..].iter().filter(|(name, _)| *name == lines[start].0);
        flatten_repr(own.flat_map(|(_, line)| line.chars().chain([' '])), &mut values);
    }
    let lines = || lines.iter().map(|(_, line)| line.as_str());
    let logged = typical(verl_steps(lines())).or_else(|| typical(nemo_rl_steps(lines())));
    (start.is_some() || logged.is_some()).then(|| (values, logged.unwrap_or_default()))
}

fn typical(mut steps: Vec<Logged>) -> Option<Logged> {
    steps.retain(|step| step.step_s.is_some_and(|seconds| seconds >= 1e-3));
    // The first step also warms up.
    let mut last =
        steps.split_off(steps.len().saturating_sub(LAST_STEPS).max(usize::from(steps.len() > 1)));
    last.sort_by(|a, b| a.step_s.unwrap_or(0.0).total_cmp(&b.step_s.unwrap_or(0.0)));
    let middle = last.len() / 2;
    last.into_iter().nth(middle)
}

fn number(text: &str) -> Option<f64> {
    let text = text.trim().trim_start_matches("np.float64(").trim_start_matches("np.float32(");
    text.split([')', 's', ' ']).next()?.parse().ok().filter(|number: &f64| number.is_finite())
}

fn verl_steps<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<Logged> {
    let step = |line: &'a str| {
        let pairs = line.split(" - ").filter_map(|pair| pair.split_once(':'));
        let step: LoggedStep =
            pairs.filter_map(|(key, value)| Some((key, number(value)?))).collect();
        let time = |phase: &str| step.get(&*format!("timing_s/{phase}")).copied();
        let spent = |phases: [&str; 2]| phases.iter().filter_map(|phase| time(phase)).sum::<f64>();
        let phases = [
            ("actor_gen", time("gen").map(|all| all - time("reshard").unwrap_or(0.0))),
            ("actor_inf", time("old_log_prob")),
            ("ref_inf", time("ref")),
            ("critic_inf", time("values")),
            ("actor_train", time("update_actor")),
            ("critic_train", time("update_critic")),
        ];
        // Some releases count validation and saving in a step's time, and some do not.
        (spent(["testing", "save_checkpoint"]) == 0.0).then(|| Logged {
            prompt_tokens: step.get("prompt_length/mean").copied(),
            response_tokens: step.get("response_length/mean").copied(),
            step_s: time("step"),
            calls_s: phases.into_iter().filter_map(|(call, time)| Some((call, time?))).collect(),
        })
    };
    lines.filter(|line| line.trim_start().starts_with("step:")).filter_map(step).collect()
}

fn nemo_rl_steps<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<Logged> {
    let mut steps: Vec<LoggedStep> = Vec::new();
    for (key, value) in lines.filter_map(|line| line.trim().strip_prefix("• ")?.split_once(':')) {
        if key == "Loss" || steps.is_empty() {
            steps.push(LoggedStep::new());
        }
        if let Some((step, value)) = steps.last_mut().zip(number(value)) {
            step.entry(key).or_insert(value);
        }
    }
    let logged = |step: LoggedStep| {
        let time = |phase: &str| step.get(phase).copied();
        // It times the two passes together, and they are the same work.
        let pass = time("policy_and_reference_logprobs").map(|both| both / 2.0);
        let phases = [
            ("actor_gen", time("generation")),
            ("actor_inf", pass),
            ("ref_inf", pass),
            ("actor_train", time("policy_training")),
        ];
        Logged {
            prompt_tokens: None,
            response_tokens: time("Mean Generation Length"),
            step_s: time("Total step time").map(|all| all - time("checkpointing").unwrap_or(0.0)),
            calls_s: phases.into_iter().filter_map(|(call, time)| Some((call, time?))).collect(),
        }
    };
    steps.into_iter().map(logged).collect()
}

/// Reads one Python value as `pprint` writes it, of dictionaries and of objects such as
/// `Config(name=1)`, into dotted keys. A list's items are joined.
fn flatten_repr(mut letters: impl Iterator<Item = char>, values: &mut Values) {
    // For each open bracket, the key whose value is being read; in a list, none.
    let mut open: Vec<(char, Option<String>)> = Vec::new();
    let mut word = String::new();
    while let Some(letter) = letters.next().filter(|_| open.len() < MAX_DEPTH) {
        let in_list = open.iter().any(|(bracket, _)| *bracket == '[');
        match letter {
            '\'' | '"' => word.extend(letters.by_ref().take_while(|&next| next != letter)),
            '[' | '{' | '(' => {
                if !in_list {
                    word.clear();
                }
                word.extend((in_list || letter == '[').then_some(letter));
                open.push((letter, None));
            }
            ']' | '}' | ')' if in_list => {
                word.push(letter);
                open.pop();
            }
            _ if in_list => word.extend((letter != ' ').then_some(letter)),
            ':' | '=' => {
                if let Some((_, key)) = open.last_mut() {
                    *key = Some(std::mem::take(&mut word));
                }
            }
            ',' | '}' | ')' | ']' => {
                let keys: Option<Vec<&str>> = open.iter().map(|(_, key)| key.as_deref()).collect();
                if let Some(keys) = keys.filter(|_| !word.is_empty()) {
                    values.insert(keys.join("."), word.clone());
                }
                word.clear();
                if letter != ',' && open.pop().is_some() && open.is_empty() {
                    return;
                }
            }
            ' ' => {}
            _ => word.push(letter),
        }
    }
}

// The sizes of a language model: what `plansmith model --json` prints.
#pragma once

#include "report.hpp"

namespace plansmith::llm {

// From a config.json, its folder, a preset, or a name in the Hugging Face cache. 0 tokens means 32,768.
inline Report load_sizes(const std::string &source, std::uint32_t tokens = 0) {
  return Report(Report::made(plansmith_llm_sizes_load, source.c_str(), tokens));
}

// From the text of a config.json.
inline Report parse_sizes(const std::string &json, std::uint32_t tokens = 0) {
  return Report(Report::made(plansmith_llm_sizes_parse, json.c_str(), tokens));
}

}  // namespace plansmith::llm

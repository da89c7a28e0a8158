// Plansmith for C++17: owning handles and exceptions over plansmith.h, which is the reference.
#pragma once

#include "plansmith/checkpoint.hpp"
#include "plansmith/core.hpp"
#include "plansmith/estimate.hpp"
#include "plansmith/fusion.hpp"
#include "plansmith/job.hpp"
#include "plansmith/llm.hpp"
#include "plansmith/mapper.hpp"
#include "plansmith/mapping.hpp"
#include "plansmith/memory.hpp"
#include "plansmith/placement.hpp"
#include "plansmith/report.hpp"
#include "plansmith/runtime.hpp"
#include "plansmith/train.hpp"
#include "plansmith/tuning.hpp"

#pragma once

#define ANSWER 42

int answer();

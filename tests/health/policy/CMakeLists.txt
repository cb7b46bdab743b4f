shakedown_test(policy SOURCES policy_test.cpp USES policy node)

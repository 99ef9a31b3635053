//go:build !linux && !darwin

package main

func describeProcess(int) process { return process{} }

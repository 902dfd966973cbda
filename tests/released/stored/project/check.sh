#!/bin/sh
grep -q saved out.txt
